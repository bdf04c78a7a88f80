#include "check/source_runner.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/infer.hpp"
#include "analysis/kernels/kernels.hpp"
#include "check/output_parts.hpp"
#include "check/worker.hpp"
#include "support/error.hpp"

namespace netgraft {
namespace {

using Json = nlohmann::ordered_json;

class PythonRunner final : public Runner {
 public:
  PythonRunner(std::string_view format, Json settings, Strings outputs, const Strings& pythons)
      : worker_(fmt::format("run_{}", format), framework_of(format), std::move(settings), pythons),
        outputs_(std::move(outputs)) {}

  std::string label() const override { return worker_.version(); }
  NamedTensors outputs(const NamedTensors& inputs) override { return call("outputs", inputs, outputs_); }
  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override { return call("inner", inputs, names); }
  std::string why_opaque() const override { return worker_.obstacle(); }

 private:
  static std::string framework_of(std::string_view format) {
    if (format == "tensorflow" || format == "torch") return format == "torch" ? "PyTorch" : "TensorFlow";
    return static_cast<char>(std::toupper(format[0])) + std::string(format.substr(1));
  }

  NamedTensors call(std::string_view method, const NamedTensors& inputs, const Strings& names) {
    return in_context([&] { return label(); }, [&] { return worker_.call(method, inputs, names); });
  }

  Worker worker_;
  Strings outputs_;
};

Json settings_for(const Files& files, bool is_result) {
  Json paths = Json::object();
  for (const auto& [role, path] : files) paths[role] = std::filesystem::absolute(path).string();
  return {{"files", paths},
          {"pinned", Json::array()},
          {"starts_inside", false},
          {"ends_inside", false},
          {"is_result", is_result}};
}

std::string source_name(const std::string& name, const NamePairs& renames) {
  const auto found = std::ranges::find(renames, name, &NamePairs::value_type::second);
  return found != renames.end() ? found->first : name;
}

/// `count` rows from `first` on, which start again at the end.
Tensor rows_of(const Tensor& tensor, int64_t first, int64_t count) {
  Ints shape = tensor.shape();
  const int64_t length = std::exchange(shape[0], 1);
  const Ints strides = row_major_strides(tensor.shape());
  Tensors rows;
  for (int64_t i = first; i < first + count; ++i)
    rows.push_back(strided(tensor, shape, strides, i % length * strides[0]));
  return concatenated(rows, 0);
}

class Adapter final : public Runner {
 public:
  Adapter(std::unique_ptr<Runner> source, NamePairs renames, Interface interface)
      : source_(std::move(source)), renames_(std::move(renames)), interface_(std::move(interface)) {
    const Model* model = source_->model();
    for (size_t i = 0; i < interface_.outputs.size(); ++i) {
      const std::string& name = interface_.outputs[i];
      output_names_[model != nullptr ? model->graph->output_info(i).name : source_name(name, renames_)] = name;
    }
  }

  std::string label() const override { return source_->label(); }
  std::string why_opaque() const override { return source_->why_opaque(); }
  const Model* model() const override { return source_->model(); }

  NamedTensors outputs(const NamedTensors& inputs) override {
    NamedTensors results = in_pieces(inputs, [&](const NamedTensors& piece) { return source_->outputs(piece); });
    for (auto& result : results) {
      const std::string output = output_holding(result.first, output_names_).value();
      result.first.replace(0, output.size(), output_names_.at(output));
      if (is_turned(result)) result.second = transposed(result.second, {0, 3, 1, 2});
    }
    return results;
  }

  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override {
    return in_pieces(inputs, [&](const NamedTensors& piece) { return source_->inner(piece, names); });
  }

 private:
  bool is_turned(const NamedTensors::value_type& entry) const {
    return entry.second.rank() == 4 && std::ranges::contains(interface_.turned, entry.first);
  }

  NamedTensors in_pieces(NamedTensors inputs, const std::function<NamedTensors(const NamedTensors&)>& run) const {
    int64_t whole = 0;
    int64_t piece = 0;
    std::vector<size_t> batched;
    for (size_t i = 0; i < inputs.size(); ++i) {
      auto& [name, tensor] = inputs[i];
      if (is_turned(inputs[i])) tensor = transposed(tensor, {0, 2, 3, 1});
      const size_t place = std::ranges::find(interface_.inputs, name) - interface_.inputs.begin();
      name = source_name(name, renames_);
      const DType dtype = place < interface_.stated.size() ? interface_.stated[place].dtype : DType::Undefined;
      if (is_arithmetic(dtype) && is_arithmetic(tensor.dtype())) tensor = converted(tensor, dtype);
      const Shape stated =
          place < interface_.stated.size() ? interface_.stated[place].shape.value_or(Shape()) : Shape();
      if (stated.empty() || tensor.rank() == 0 || !is_arithmetic(tensor.dtype())) continue;
      if (stated[0].constant().value_or(0) <= 0 || stated[0] == tensor.shape()[0]) continue;
      whole = tensor.shape()[0];
      piece = stated[0].value();
      batched.push_back(i);
    }
    if (whole == 0) return run(inputs);

    std::vector<NamedTensors> pieces;
    for (int64_t first = 0; first < whole; first += piece) {
      NamedTensors some = inputs;
      for (const size_t i : batched) some[i].second = rows_of(inputs[i].second, first, piece);
      pieces.push_back(run(some));
    }
    NamedTensors results = pieces[0];
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& sample = pieces[0][i].second;
      const auto is_alike = [&](const NamedTensors& other) {
        return i < other.size() && other[i].second.shape() == sample.shape();
      };
      if (sample.rank() == 0 || !is_arithmetic(sample.dtype()) || sample.shape()[0] % piece != 0 ||
          !std::ranges::all_of(pieces, is_alike))
        continue;
      Tensors parts;
      for (const NamedTensors& other : pieces) parts.push_back(other[i].second);
      Ints shape = sample.shape();
      shape[0] = shape[0] / piece * whole;
      results[i].second = strided(concatenated(parts, 0), shape, row_major_strides(shape));
    }
    return results;
  }

  std::unique_ptr<Runner> source_;
  NamePairs renames_;
  Interface interface_;
  /// From the source's to the result's.
  std::unordered_map<std::string, std::string> output_names_;
};

}  // namespace

std::unique_ptr<Runner> framework_runner(std::string_view format, const ConvertOptions& options, const Files& files,
                                         const Interface& interface, const Strings& pythons) {
  const ReadRequest& request = options.load.request;
  Json settings = settings_for(files, false);
  settings["path"] = std::filesystem::absolute(request.path).string();
  settings["weights"] = request.weights.empty() ? "" : std::filesystem::absolute(request.weights).string();
  settings["tag"] = request.tag.value_or("");
  settings["signature"] = request.signature.value_or("");
  settings["keeps_training"] = request.training_mode == TrainingMode::Keep;
  settings["leaves_training"] = request.training_mode == TrainingMode::Eval;
  for (const auto& [name, literal] : options.pinned) settings["pinned"].push_back(Json::array({name, literal}));
  settings["starts_inside"] = !options.inputs.empty();
  settings["ends_inside"] = !options.outputs.empty();
  Strings outputs;
  for (const std::string& name : interface.outputs) outputs.push_back(source_name(name, options.renames));
  settings["sequences"] = settings["bfloat16_inputs"] = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (interface.output_types[i].kind == Type::Kind::Sequence) settings["sequences"].push_back(outputs[i]);
  }
  // numpy has no such type, so they arrive as float32.
  for (size_t i = 0; i < interface.stated.size(); ++i) {
    if (interface.stated[i].dtype == DType::BFloat16)
      settings["bfloat16_inputs"].push_back(source_name(interface.inputs[i], options.renames));
  }
  return std::make_unique<PythonRunner>(format, settings, outputs, pythons);
}

std::unique_ptr<OnnxRunner> onnx_source_runner(const ConvertOptions& options) {
  ConvertOptions cutting{
      .load = options.load, .inputs = options.inputs, .outputs = options.outputs, .pinned = options.pinned};
  const bool is_whole = options.inputs.empty() && options.outputs.empty() && options.pinned.empty() &&
                        options.input_shapes.empty() && !options.input_size &&
                        options.load.onnx.external_data_folder.empty();
  if (!options.inputs.empty()) cutting.input_shapes = options.input_shapes;
  Model model = load_and_cut(cutting).model;
  const Path& path = options.load.request.path;
  if (is_whole) return std::make_unique<OnnxRunner>(std::move(model), path.string(), path);
  for (Value* input : required_inputs(*model.graph)) {
    if (input->has_rank()) input->type.shape = unknown_shape(input->rank());
  }
  forget_shapes(*model.graph);
  infer_model(model);
  publish_output_types(*model.graph);
  return std::make_unique<OnnxRunner>(std::move(model), path.string());
}

std::unique_ptr<Runner> paddle_result_runner(const Path& folder, bool is_legacy, const Strings& outputs,
                                             const Strings& pythons) {
  const Path inside = folder / "inference_model";
  Files files{{"program", inside / (is_legacy ? "__model__" : "model.pdmodel")}};
  const Path parameters = inside / (is_legacy ? "__params__" : "model.pdiparams");
  if (is_legacy || exists(parameters)) files["parameters"] = exists(parameters) ? parameters : inside;
  if (!is_legacy) files["newer_program"] = inside / "model.json";
  return std::make_unique<PythonRunner>("paddle", settings_for(files, true), outputs, pythons);
}

std::unique_ptr<Runner> adapted(std::unique_ptr<Runner> source, const ConvertOptions& options, Interface interface) {
  return std::make_unique<Adapter>(std::move(source), options.renames, std::move(interface));
}

}  // namespace netgraft
