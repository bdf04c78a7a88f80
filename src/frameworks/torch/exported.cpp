// A torch.export archive in any of its three layouts: the weights, and what the graph's inputs and outputs mean.
#include <algorithm>
#include <ranges>

#include "frameworks/torch/exported_graph.hpp"
#include "frameworks/torch/module.hpp"
#include "frameworks/torch/pickle.hpp"
#include "frameworks/torch/syntax.hpp"

namespace netgraft::torch {
namespace {

constexpr std::string_view kFault = "its program is malformed";
constexpr std::string_view kOldProgram = "serialized_exported_program.json";

/// From SymPy's constructors: "Mul(Integer(2), Symbol('s0', positive=True))".
Dim dim_of(const syntax::Expression& expression) {
  using Form = syntax::Expression::Form;
  if (expression.form == Form::Name || expression.form == Form::Text) return Dim::named(expression.text);
  if (expression.form == Form::Constant) return expression.constant.known_integer();
  const std::string function =
      expression.form == Form::Call && expression.operands.size() > 1 ? expression.operands[0].text : "";
  if (function != "Symbol" && function != "Integer" && function != "Add" && function != "Mul") return Dim::unknown();
  Dim result = dim_of(expression.operands[1]);
  for (size_t i = 2; i < expression.operands.size() - expression.keywords.size(); ++i) {
    result = function == "Add" ? result + dim_of(expression.operands[i]) : result * dim_of(expression.operands[i]);
  }
  return result;
}

Dim dim_of(const Json& size) {
  if (size.contains("as_int")) return size.at("as_int").get<int64_t>();
  const std::string text = size.at("as_expr").at("expr_str");
  return text.contains("Symbol(") ? dim_of(syntax::parse_expression(text)) : Dim::named(text);
}

/// Puts the flat outputs back into the containers that the module returned.
Datum nested(const Json& spec, Heap& heap, std::span<const Datum>& flat, int depth = 0) {
  require(depth < 32, "its result is nested too deeply");
  if (spec.at("type").is_null()) {
    require(!flat.empty(), "it has fewer outputs than it describes");
    return std::exchange(flat, flat.subspan(1))[0];
  }
  Data items;
  for (const Json& child : spec.at("children_spec")) items.push_back(nested(child, heap, flat, depth + 1));
  const Json context =
      spec.at("context").is_string() ? Json::parse(spec.at("context").get<std::string>(), nullptr, false) : Json();
  Data keys;
  for (size_t i = 0; context.is_array() && context.size() == items.size() && i < items.size(); ++i) {
    keys.push_back(heap.text(context[i].is_string() ? context[i].get<std::string>() : std::to_string(i)));
  }
  return heap.compound(Kind::Tuple, items, keys);
}

class ExportedModule : public Module {
 public:
  ExportedModule(Folder folder, std::string name) : folder_(std::move(folder)), name_(std::move(name)) {
    is_specialised = true;
    program_ = parse_model_json(
        folder_.entry(name_.empty() ? std::string(kOldProgram) : fmt::format("models/{}.json", name_)).read().view);
    for (const Json& spec : specs("input_specs")) {
      if (!spec.contains("user_input")) continue;
      const Json& argument = spec.at("user_input").at("arg");
      const std::string input = name_in(argument);
      if (argument.contains("as_tensor")) {
        const Json& meta = graph().at("tensor_values").at(input);
        Type type{exported_dtype(meta.at("dtype")), Shape()};
        require(is_arithmetic(type.dtype),
                "the input '{}' is complex, which ONNX lacks; export a module that calls torch.view_as_complex", input);
        for (const Json& size : meta.at("sizes")) type.shape->push_back(dim_of(size));
        inputs.emplace_back(input, type);
      } else if (!input.empty()) {
        inputs.emplace_back(input,
                            Type{argument.contains("as_sym_int")    ? DType::Int64
                                 : argument.contains("as_sym_bool") ? DType::Bool
                                                                    : DType::Float64,
                                 Shape()},
                            true);
      }
    }
  }

  Forward load(Machine& machine) const override {
    machine.is_exported = machine.overrides_training = true;
    auto weights = std::make_shared<Weights>();
    Storages storages(folder_, machine.heap, machine.builder.graph());
    reading_json(kFault, [&] {
      load_weights(storages, machine, "weights", "serialized_state_dict.pt", *weights);
      load_weights(storages, machine, "constants", "serialized_constants.pt", *weights);
    });
    for (const auto& [name, weight] : *weights) {
      if (!weight.is(Kind::Tensor) || !weight.cell->path.empty()) continue;
      weight.cell->path = weight.cell->content.value->name = name;
    }
    return [this, &machine, weights](const Data& arguments) {
      return reading_json(kFault, [&] { return call(machine, *weights, arguments); });
    };
  }

  void check(const Values& arguments) const override {
    std::map<std::string, Dim> given;
    for (const auto& [input, argument] : std::views::zip(inputs, arguments)) {
      require(argument->dtype() == input.type.dtype || input.is_number,
              "the input '{}' was exported as {}, so it can't be {}", input.name, input.type.dtype, argument->dtype());
      for (const auto& [stated, size] : std::views::zip(*input.type.shape, argument->shape())) {
        if (stated.is_constant() || !size.is_constant()) continue;
        const std::string symbol = stated.to_string();
        const Dim earlier = given.emplace(symbol, size).first->second;
        require(earlier == size, "the size {} can't be both {} and {}", symbol, earlier, size);
        const Json range =
            reading_json(kFault, [&] { return program_.at("range_constraints").value(symbol, Json::object()); });
        // torch.export assumes that a size is at least 2, and still accepts less.
        const auto bound = [&](const char* key, int64_t fallback) {
          return range.contains(key) && range.at(key).is_number_integer() ? range.at(key).get<int64_t>() : fallback;
        };
        const int64_t lowest = bound("min_val", 0) > 2 ? bound("min_val", 0) : 0;
        require(size.value() >= lowest, "the input '{}' was exported for {} of at least {}, not {}", input.name, symbol,
                lowest, size);
        require(size.value() <= bound("max_val", INT64_MAX), "the input '{}' was exported for {} of at most {}, not {}",
                input.name, symbol, bound("max_val", 0), size);
      }
    }
  }

 private:
  using Weights = std::map<std::string, Datum>;

  const Json& graph() const { return program_.at("graph_module").at("graph"); }
  const Json& specs(const char* which) const { return program_.at("graph_module").at("signature").at(which); }

  /// What torch.save wrote into an entry.
  Datum unpickled(Machine& machine, const std::string& entry) const {
    const auto inner = Folder::holding(ZipArchive(folder_.entry(entry)), "data.pkl");
    require(inner.has_value(), "the archive's entry '{}' holds no tensors", entry);
    Storages storages(*inner, machine.heap, machine.builder.graph());
    return unpickle(storages, "data").root;
  }

  void load_weights(Storages& storages, Machine& machine, std::string_view kind, const std::string& old_entry,
                    Weights& weights) const {
    const std::string config = fmt::format("data/{0}/{1}_{0}_config.json", kind, name_);
    if (!folder_.has(config)) {
      const std::string entry = name_.empty() ? old_entry : fmt::format("data/{}/{}.pt", kind, name_);
      if (!folder_.has(entry) || folder_.entry(entry).size() == 0) return;
      const Datum dict = unpickled(machine, entry);
      for (const auto& [item, key] : std::views::zip(dict.items(), dict.cell->content.keys)) weights[key.text()] = item;
      return;
    }
    const Json entries = parse_model_json(folder_.text(config)).at("config");
    for (const auto& [name, description] : entries.items()) {
      const std::string entry = fmt::format("data/{}/{}", kind, description.at("path_name").get<std::string>());
      const Json& meta = description.at("tensor_meta");
      if (meta.is_null()) {
        weights[name] =
            machine.heap.failed(fmt::format("'{}' is an object of a custom class, which is not supported", name));
      } else if (description.at("use_pickle").get<bool>()) {
        weights[name] = unpickled(machine, entry);
      } else {
        weights[name] = storages.tensor({entry, exported_dtype(meta.at("dtype")), fixed_sizes(meta.at("sizes")),
                                         fixed_sizes(meta.at("strides")), meta.at("storage_offset").at("as_int")});
      }
    }
  }

  static const Datum& weight_for(const Json& spec, const Weights& weights) {
    for (const char* key : {"parameter_name", "buffer_name", "tensor_constant_name", "custom_obj_name"}) {
      if (!spec.contains(key)) continue;
      const std::string name = spec.at(key);
      require(weights.contains(name), "the archive lacks the weights '{}'", name);
      return weights.at(name);
    }
    fail("its program has effects or gradients, which are not supported");
  }

  Datum call(Machine& machine, const Weights& weights, const Data& arguments) const {
    Data values;
    auto next = arguments.begin();
    for (const Json& spec : specs("input_specs")) {
      const auto [kind, content] = chosen(spec);
      // A constant input is baked into the nodes.
      const bool is_fed = kind == "user_input" && !name_in(content.at("arg")).empty();
      values.push_back(is_fed ? *next++
                       : kind == "user_input" || kind == "constant_input" || kind == "token"
                           ? Datum::none()
                           : weight_for(content, weights));
    }
    const Data results = run_graph(machine, graph(), values);
    require(results.size() == specs("output_specs").size(), "its signature doesn't fit its graph");

    Data returned;
    std::vector<std::pair<Datum, Value*>> writes;
    for (const auto& [index, result] : std::views::enumerate(results)) {
      const auto [kind, content] = chosen(specs("output_specs")[index]);
      if (kind == "user_output") {
        returned.push_back(result.is(Kind::Tensor) ? machine.tensor(machine.read(result)) : result);
      } else if (kind == "user_input_mutation") {
        const auto input = std::ranges::find(inputs, content.at("user_input_name").get<std::string>(), &Input::name);
        require(input != inputs.end(), "it writes into an input that it doesn't have");
        writes.emplace_back(arguments[input - inputs.begin()], machine.read(result));
      } else if (kind != "token") {
        writes.emplace_back(weight_for(content, weights), machine.read(result));
      }
    }
    for (const auto& [target, value] : writes)
      machine.write(target, machine.builder.cast(value, machine.read(target)->dtype()));
    const Json& calls = program_.at("graph_module").at("module_call_graph");
    if (calls.empty() || calls[0].at("signature").is_null()) return machine.heap.tuple(returned);
    std::span<const Datum> flat = returned;
    return nested(parse_model_json(calls[0].at("signature").at("out_spec").get<std::string>()).at(1), machine.heap,
                  flat);
  }

  Folder folder_;
  /// Empty in the oldest layout.
  std::string name_;
  Json program_;
};

}  // namespace

std::unique_ptr<Module> open_exported(const ZipArchive& archive) {
  std::string name;
  auto folder = Folder::holding(archive, kOldProgram);
  if (!folder) {
    folder = Folder::holding(archive, "archive_format");
    if (!folder) return nullptr;
    for (const std::string& entry : folder->names()) {
      if (entry.starts_with("models/") && entry.ends_with(".json") && name != "model") name = Path(entry).stem();
    }
    require(
        !name.empty(),
        "the archive holds only compiled AOTInductor code; save the exported program itself with torch.export.save");
  }
  return reading_json(kFault, [&] { return std::make_unique<ExportedModule>(*folder, name); });
}

}  // namespace netgraft::torch
