// A torch.export archive in any of its three layouts: the weights, and what the graph's inputs and outputs mean.
#include <algorithm>
#include <ranges>

#include "formats/torch/read/exported_graph.hpp"
#include "formats/torch/read/exported_schema.hpp"
#include "formats/torch/read/exported_upgrade.hpp"
#include "formats/torch/read/guards.hpp"
#include "formats/torch/read/module.hpp"
#include "formats/torch/read/pickle.hpp"
#include "support/indexed.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

constexpr std::string_view kFault = "its program is malformed";
constexpr std::string_view kOldProgram = "serialized_exported_program.json";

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
  if (context.is_array() && context.size() == items.size()) {
    for (size_t i = 0; i < items.size(); ++i) {
      keys.push_back(heap.text(context[i].is_string() ? context[i].get<std::string>() : std::to_string(i)));
    }
  }
  return heap.compound(Kind::Tuple, items, keys);
}

class ExportedModule : public Module {
 public:
  ExportedModule(Folder folder, std::string name) : folder_(std::move(folder)), name_(std::move(name)) {
    is_specialised = true;
    program_ = parse_model_json(
        folder_.entry(name_.empty() ? std::string(kOldProgram) : fmt::format("models/{}.json", name_)).read().view);
    upgrade_program(program_);
    require_known_program(program_);
    metadata = extra_files_of(folder_, name_.empty() ? "extra_files/" : "extra/");
    std::map<std::string, std::string> names = names_for_symbols();
    const auto renamed = [&](const Formula& symbol) { return Formula::symbol(names[symbol.name]); };
    for (const Json& spec : specs("input_specs")) {
      if (!spec.contains("user_input")) continue;
      const Json& argument = spec.at("user_input").at("arg");
      const std::string input = name_in(argument);
      if (argument.contains("as_tensor")) {
        const Json& meta = graph().at("tensor_values").at(input);
        Type type{exported_dtype(meta.at("dtype")), Shape()};
        require(is_arithmetic(type.dtype),
                "the input '{}' is complex, which ONNX lacks; export a module that calls torch.view_as_complex", input);
        require(is_strided(meta), "the input '{}' is sparse, which is not supported", input);
        for (const Json& size : meta.at("sizes"))
          type.shape->push_back(dim_of(substituted(stated_size(size), renamed)));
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
    // The file doesn't record the mode, so any dropout that is on may be a forgotten eval().
    machine.is_exported = machine.has_baked_mode = true;
    auto weights = std::make_shared<Weights>();
    Storages storages(folder_, machine.heap, machine.builder.graph());
    reading_json(kFault, [&] {
      load_weights(storages, machine, "weights", "serialized_state_dict", *weights);
      load_weights(storages, machine, "constants", "serialized_constants", *weights);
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
    for (const auto& [input, argument] : std::views::zip(inputs, arguments)) {
      require(argument->dtype() == input.type.dtype || input.is_number,
              "the input '{}' was exported as {}, so it can't be {}", input.name, input.type.dtype, argument->dtype());
    }
  }

 private:
  using Weights = std::map<std::string, Datum>;

  const Json& graph() const { return program_.at("graph_module").at("graph"); }
  const Json& specs(const char* which) const { return program_.at("graph_module").at("signature").at(which); }

  /// The file's own, such as s18, say nothing. A symbol is named after the first dimension that equals it.
  std::map<std::string, std::string> names_for_symbols() const {
    std::map<std::string, std::string> names;
    std::map<std::string, std::string> factors;
    std::set<std::string> leading;
    for (const Json& spec : specs("input_specs")) {
      if (!spec.contains("user_input") || !spec.at("user_input").at("arg").contains("as_tensor")) continue;
      const std::string input = name_in(spec.at("user_input").at("arg"));
      const Json& sizes = graph().at("tensor_values").at(input).at("sizes");
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        const Formula size = stated_size(sizes[axis]);
        const std::string place = fmt::format("{}_dim{}", input, axis);
        if (size.form == Formula::Form::Symbol) names.emplace(size.name, place);
        if (size.form == Formula::Form::Symbol && axis == 0) leading.insert(size.name);
        for (const std::string& symbol : symbols_in(size)) factors.emplace(symbol, fmt::format("{}_{}", place, symbol));
      }
    }
    if (leading.size() == 1) names[*leading.begin()] = "batch";
    names.merge(factors);
    return names;
  }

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
      std::string entry = name_.empty() ? old_entry + ".pt" : fmt::format("data/{}/{}.pt", kind, name_);
      // Before PyTorch 2.3 the same content had this name.
      if (!folder_.has(entry)) entry = old_entry + ".json";
      if (!folder_.has(entry) || folder_.entry(entry).size() == 0) return;
      const Datum dict = unpickled(machine, entry);
      for (const auto& [item, key] : std::views::zip(dict.items(), dict.cell->content.keys)) weights[key.text()] = item;
      return;
    }
    const Json entries = parse_model_json(folder_.text(config));
    require_known_weights(entries);
    for (const auto& [name, description] : entries.at("config").items()) {
      const std::string entry = fmt::format("data/{}/{}", kind, description.at("path_name").get<std::string>());
      const Json& meta = description.at("tensor_meta");
      if (meta.is_null()) {
        weights[name] =
            machine.heap.failed(fmt::format("'{}' is an object of a custom class, which is not supported", name));
      } else if (!is_strided(meta)) {
        weights[name] = machine.heap.failed(fmt::format("'{}' is sparse, which is not supported", name));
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
    Guards guards(program_, inputs, machine, arguments);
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
    for (const auto& [index, result] : indexed(results)) {
      const auto [kind, content] = chosen(specs("output_specs")[index]);
      if (kind == "user_output") {
        returned.push_back(result.is(Kind::Tensor) ? machine.tensor(machine.read(result)) : result);
      } else if (kind == "user_input_mutation") {
        const auto input = std::ranges::find(inputs, content.at("user_input_name").get<std::string>(), &Input::name);
        require(input != inputs.end(), "it writes into an input that it doesn't have");
        writes.emplace_back(arguments[input - inputs.begin()], machine.read(result));
      } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
        // Running statistics come back unchanged after --training-mode eval, and then they are no state.
        const Datum& weight = weight_for(content, weights);
        if (machine.read(result) != machine.read(weight)) writes.emplace_back(weight, machine.read(result));
      } else {
        require(kind == "token", "its program has a loss and gradients ({}), which are not supported", kind);
      }
    }
    if (machine.evaluation.outputs.empty()) guards.spare_tied_inputs(returned);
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

void require_known_layout(const Folder& folder) {
  const std::string format = folder.text("archive_format");
  const std::string version = folder.has("archive_version") ? folder.text("archive_version") : "0";
  require(trimmed(format) == "pt2" && trimmed(version) == "0",
          "the archive has the format '{:.20}' in version '{:.20}', and netgraft knows only 'pt2' in version 0", format,
          version);
}

std::string choose_program(const Folder& folder, const std::optional<std::string>& signature) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kExtension = ".json";
  Strings names;
  for (const std::string& entry : folder.names()) {
    if (entry.starts_with(kFolder) && entry.ends_with(kExtension))
      names.push_back(entry.substr(kFolder.size(), entry.size() - kFolder.size() - kExtension.size()));
  }
  std::ranges::sort(names);
  require(!names.empty(),
          "the archive holds only compiled AOTInductor code; save the exported program itself with torch.export.save");
  const std::string all = quoted_list(names, names.size());
  require(signature || names.size() == 1, "the archive holds {} programs; choose among {} with --signature",
          names.size(), all);
  const std::string name = signature.value_or(names[0]);
  require(std::ranges::contains(names, name), "the archive has no program '{}'; choose among {} with --signature", name,
          all);
  return name;
}

}  // namespace

std::unique_ptr<Module> open_exported(const ZipArchive& archive, const ReadRequest& request) {
  std::string name;
  auto folder = Folder::holding(archive, kOldProgram);
  if (folder) {
    require(!request.signature(), "--signature doesn't apply, since the archive's one program has no name");
  } else {
    folder = Folder::holding(archive, "archive_format");
    if (!folder) return nullptr;
    require_known_layout(*folder);
    name = choose_program(*folder, request.signature());
  }
  return reading_json(kFault, [&] { return std::make_unique<ExportedModule>(*folder, name); });
}

}  // namespace netgraft::torch
