#include "driver/source_runner.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/infer.hpp"
#include "analysis/kernels/kernels.hpp"
#include "inspect/json.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "workers/output_parts.hpp"
#include "workers/python_runner.hpp"

namespace netgraft {
namespace {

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
  Adapter(std::unique_ptr<Runner> source, const Source& opened, ResultInterface interface)
      : source_(std::move(source)),
        renames_(opened.edits().renames),
        interface_(std::move(interface)),
        tries_whole_batch_(opened.may_take_any_batch()) {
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
      if (is_transposed(result)) result.second = transposed(result.second, permutation_to(interface_.layout));
    }
    return results;
  }

  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override {
    return in_pieces(inputs, [&](const NamedTensors& piece) { return source_->inner(piece, names); });
  }

 private:
  bool is_transposed(const NamedTensors::value_type& entry) const {
    return entry.second.rank() == 4 && std::ranges::contains(interface_.transposed, entry.first);
  }

  /// The first axis on which the result's output isn't as long as that of one piece, such as 1 for a recurrent state.
  int64_t batch_axis_of(const NamedTensors::value_type& piece) const {
    const auto& [name, tensor] = piece;
    if (!output_names_.contains(name)) return 0;
    const size_t place = std::ranges::find(interface_.outputs, output_names_.at(name)) - interface_.outputs.begin();
    const Shape shape = interface_.output_types.at(place).shape.value_or(Shape());
    for (int64_t axis = 0; std::ssize(shape) == tensor.rank() && axis < tensor.rank(); ++axis) {
      if (shape[axis] != tensor.shape()[axis]) return axis;
    }
    return 0;
  }

  NamedTensors in_pieces(NamedTensors inputs, const std::function<NamedTensors(const NamedTensors&)>& run) const {
    int64_t whole = 0;
    int64_t piece = 0;
    std::vector<size_t> batched;
    for (size_t i = 0; i < inputs.size(); ++i) {
      auto& [name, tensor] = inputs[i];
      if (is_transposed(inputs[i])) tensor = transposed(tensor, inverse_permutation(permutation_to(interface_.layout)));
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
    try {
      if (tries_whole_batch_) return run(inputs);
    } catch (const Error& error) {
      log::verbose("The source runs a batch of {} in pieces, since: {}", whole, error.what());
    }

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
      const int64_t axis = batch_axis_of(pieces[0][i]);
      if (sample.rank() == 0 || !is_arithmetic(sample.dtype()) || sample.shape()[axis] % piece != 0 ||
          !std::ranges::all_of(pieces, is_alike))
        continue;
      Tensors parts;
      for (const NamedTensors& other : pieces) parts.push_back(other[i].second);
      const Tensor joined = concatenated(parts, axis);
      Ints shape = sample.shape();
      shape[axis] = shape[axis] / piece * whole;
      results[i].second = strided(joined, shape, row_major_strides(joined.shape()));
    }
    return results;
  }

  std::unique_ptr<Runner> source_;
  NamePairs renames_;
  ResultInterface interface_;
  bool tries_whole_batch_;
  /// From the source's to the result's.
  std::unordered_map<std::string, std::string> output_names_;
};

/// A worker gets each option of its format, as text, under a name such as training_mode.
void add_option_values(Json& settings, const Frontend& frontend, const OptionValues& given) {
  for (const Option& option : frontend.options) {
    std::string key = option.name().substr(2);
    std::ranges::replace(key, '-', '_');
    const auto value = given.last(option.name());
    if (option.takes == Option::Takes::Nothing) {
      settings[key] = value.has_value();
    } else {
      settings[key] = value && option.names_a_path() ? std::filesystem::absolute(*value).string() : value.value_or("");
    }
  }
}

std::unique_ptr<Runner> framework_runner(const OpenSource& opened, const ResultInterface& interface,
                                         const Strings& pythons) {
  const ReadRequest& request = opened->request();
  const InterfaceEdits& edits = opened->edits();
  Json settings = worker_settings(request.findings->files);
  settings["path"] = std::filesystem::absolute(request.path).string();
  add_option_values(settings, *opened.frontend, request.options);
  for (const auto& [name, literal] : edits.pinned) settings["pinned"].push_back(Json::array({name, literal}));
  settings["starts_inside"] = !edits.inputs.empty();
  settings["ends_inside"] = !edits.outputs.empty();
  settings["own_outputs"] = request.findings->own_outputs;
  Strings outputs;
  for (const std::string& name : interface.outputs) outputs.push_back(source_name(name, edits.renames));
  settings["sequences"] = settings["bfloat16_inputs"] = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (interface.output_types[i].kind == Type::Kind::Sequence) settings["sequences"].push_back(outputs[i]);
  }
  // numpy has no such type, so they arrive as float32.
  for (size_t i = 0; i < interface.stated.size(); ++i) {
    if (interface.stated[i].dtype == DType::BFloat16)
      settings["bfloat16_inputs"].push_back(source_name(interface.inputs[i], edits.renames));
  }
  return python_runner(opened.frontend->worker, opened.frontend->title, settings, outputs, pythons);
}

/// It is cut as the request says, but otherwise as it was read.
std::unique_ptr<Runner> native_runner(const SourceRequest& request) {
  const InterfaceEdits& edits = request.edits;
  const bool is_whole = edits.inputs.empty() && edits.outputs.empty() && edits.pinned.empty() &&
                        edits.input_shapes.empty() && !edits.input_size && request.options.empty();
  InterfaceEdits cutting{.inputs = edits.inputs, .outputs = edits.outputs, .pinned = edits.pinned};
  if (!edits.inputs.empty()) cutting.input_shapes = edits.input_shapes;
  const OpenSource opened = open_source(request);
  opened->cut(cutting, {});
  Model model = std::move(opened->interface());
  if (is_whole) return std::make_unique<ModelRunner>(std::move(model), request.path.string(), request.path);
  for (Value* input : required_inputs(*model.graph)) {
    if (input->has_rank()) input->type.shape = unknown_shape(input->rank());
  }
  forget_shapes(*model.graph);
  infer_model(model);
  publish_output_types(*model.graph);
  return std::make_unique<ModelRunner>(std::move(model), request.path.string());
}

/// For a format that no framework runs.
std::unique_ptr<Runner> translation_runner(const SourceRequest& request) {
  const log::Muted quiet;
  Pipeline plain{.source = request, .graph = {.optimize = false}};
  plain.source.edits.renames.clear();
  return std::make_unique<ModelRunner>(plain.run().model,
                                       fmt::format("netgraft's plain translation of {}", request.path.string()));
}

}  // namespace

std::unique_ptr<Runner> source_runner(const OpenSource& opened, const Pipeline& pipeline, ResultInterface interface) {
  std::unique_ptr<Runner> source;
  if (opened.frontend->is_native()) {
    source = native_runner(pipeline.source);
  } else if (opened.frontend->worker.empty()) {
    source = translation_runner(pipeline.source);
    interface.stated.clear();
  } else {
    source = framework_runner(opened, interface, pipeline.data.pythons);
  }
  return std::make_unique<Adapter>(std::move(source), *opened.source, std::move(interface));
}

}  // namespace netgraft
