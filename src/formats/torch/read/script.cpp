// A TorchScript archive: its module tree, and the inputs of its method.
#include <algorithm>
#include <ranges>

#include "formats/torch/read/interpreter.hpp"
#include "formats/torch/read/module.hpp"
#include "formats/torch/read/pickle.hpp"
#include "support/indexed.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

using syntax::Expression;

constexpr int64_t kNewestVersion = 10;

/// How an argument is put together from the flat inputs.
struct Argument {
  /// Tensor for any one input, and Unset for an argument that is left to its default.
  Kind kind = Kind::Tensor;
  std::vector<Argument> items;
  Strings keys;
};

Datum assemble(const Argument& argument, Heap& heap, Data::const_iterator& next) {
  if (argument.kind == Kind::Tensor) return *next++;
  if (argument.kind == Kind::None) return Datum::none();
  Data items;
  Data keys;
  for (const Argument& item : argument.items) items.push_back(assemble(item, heap, next));
  for (const std::string& key : argument.keys) keys.push_back(heap.text(key));
  return heap.compound(argument.kind, items, keys);
}

class ScriptModule : public Module {
 public:
  ScriptModule(const Folder& folder, const ReadRequest& request)
      : folder_(folder),
        code_(folder),
        method_(request.signature().value_or("forward")),
        named_(request.also_named),
        positional_(request.positional_shapes) {
    std::ranges::copy(request.shaped, std::back_inserter(named_));
    metadata = extra_files_of(folder_, "extra/");
    Heap heap;
    Graph scratch;
    Storages storages(folder_, heap, scratch);
    storages.skips_content = true;
    const Datum root = unpickle(storages, "data").root;
    require(root.is(Kind::Object) && code_.find_class(root.cell->text) != nullptr,
            "the archive has no code for its module");
    const syntax::Function* method = code_.find_method(root, method_);
    if (method == nullptr) {
      fail("the module has no method '{}'; choose among {} with --signature", method_,
           quoted_list(std::views::keys(code_.find_class(root.cell->text)->methods) | std::ranges::to<Strings>()));
    }
    const Datum traced = folder_.has("traced_inputs.pkl") ? unpickle(storages, "traced_inputs").root : Datum();
    const Datum* examples = traced.is(Kind::Dict) ? traced.find(method_) : nullptr;
    for (const syntax::Parameter& parameter : method->parameters | std::views::drop(1)) {
      const size_t position = arguments_.size();
      const bool has_example = examples != nullptr && position < examples->items().size();
      const bool is_wanted = !parameter.fallback || has_example || is_given(parameter.name);
      arguments_.emplace_back(parameter.name, is_wanted ? declare(parameter.name, parameter.annotation,
                                                                  has_example ? examples->items()[position] : Datum())
                                                        : Argument{Kind::Unset});
    }
  }

  Forward load(Machine& machine) const override {
    machine.operator_version = version();
    Storages storages(folder_, machine.heap, machine.builder.graph());
    const Unpickled constants = unpickle(storages, "constants");
    const Unpickled data = unpickle(storages, "data");
    const auto interpreter = std::make_shared<Interpreter>(machine, code_, constants.root.items());
    for (const Unpickled* pickle : {&constants, &data}) {
      for (const auto& [object, state] : pickle->states) restore(*interpreter, machine, object, state);
    }
    name_tree(data.root, "", machine.heap);
    for (const auto& [index, constant] : indexed(constants.root.items()))
      name_tree(constant, fmt::format("constant_{}", index), machine.heap);
    return [this, &machine, interpreter, root = data.root](const Data& inputs) {
      return call(*interpreter, machine.heap, root, inputs);
    };
  }

 private:
  /// Each version gives some operator another meaning.
  int64_t version() const {
    const char* entry = folder_.has(".data/version") ? ".data/version" : "version";
    if (!folder_.has(entry)) return kNewestVersion;
    const std::string text = folder_.text(entry);
    const auto number = parse_integer(trimmed(text));
    require(number && *number <= kNewestVersion,
            "the archive has version '{:.20}', and netgraft knows those up to {}; save it with an earlier PyTorch",
            trimmed(text), kNewestVersion);
    return *number;
  }

  bool is_given(const std::string& name) const {
    return inputs.size() < positional_ ||
           std::ranges::any_of(
               named_, [&](const std::string& given) { return given == name || given.starts_with(name + "."); });
  }

  /// Adds the inputs for a value of this type. Their names have dots, as in "state.0".
  Argument declare(const std::string& name, const Expression& type, const Datum& example, int depth = 0) {
    static const std::map<std::string, DType> numbers = {
        {"int", DType::Int64}, {"float", DType::Float64}, {"bool", DType::Bool}};
    constexpr size_t kMostInputs = 10'000;
    require(depth < 32 && inputs.size() < kMostInputs, "its inputs are too many, or nested too deeply");
    if (type.text == "Tensor" || type.form == Expression::Form::Constant) {
      require(!example.is(Kind::Complex),
              "the input '{}' is complex, which ONNX lacks; trace a module that calls torch.view_as_complex", name);
      inputs.emplace_back(name, example.is(Kind::Tensor) ? example.cell->content.value->type : Type());
      return {};
    }
    if (numbers.contains(type.text)) {
      inputs.emplace_back(name, Type{numbers.at(type.text), Shape()}, true);
      return {};
    }
    const std::string generic =
        type.form == Expression::Form::Index && type.operands.size() > 1 ? type.operands[0].text : "";
    if (generic == "Optional")
      return example.is(Kind::None) ? Argument{Kind::None} : declare(name, type.operands[1], example, depth + 1);
    Argument container{generic == "List" ? Kind::List : generic == "Dict" ? Kind::Dict : Kind::Tuple};
    const bool has_example = example.is_sequence() || example.is(Kind::Dict);
    const auto next_name = [&] {
      return fmt::format("{}.{}", name,
                         container.keys.size() > container.items.size() ? container.keys.back()
                                                                        : std::to_string(container.items.size()));
    };
    const auto add = [&](const Expression& item_type) {
      const size_t index = container.items.size();
      container.items.push_back(
          declare(next_name(), item_type,
                  has_example && index < example.items().size() ? example.items()[index] : Datum(), depth + 1));
    };
    if (generic == "Tuple") {
      std::ranges::for_each(type.operands | std::views::drop(1), add);
    } else if (generic == "List") {
      while (has_example ? container.items.size() < example.items().size() : is_given(next_name()))
        add(type.operands[1]);
    } else if (generic == "Dict") {
      for (const std::string& key :
           has_example ? example.cell->content.keys | std::views::transform(&Datum::text) | std::ranges::to<Strings>()
                       : keys_given(name)) {
        container.keys.push_back(key);
        add(type.operands.back());
      }
    } else {
      const syntax::Class* tuple = code_.find_class(type.text);
      require(tuple != nullptr && tuple->base == "NamedTuple",
              "the input '{}' is of type {}, which ONNX can't take; wrap the module in one that supplies it", name,
              generic.empty() ? type.text : generic);
      for (const syntax::Parameter& field : tuple->fields) {
        container.keys.push_back(field.name);
        add(field.annotation);
      }
    }
    require(has_example || !container.items.empty(),
            "the input '{0}' is {1}; name its items, as in --input-shapes {0}.{2}:[1,3]", name, container.kind,
            generic == "Dict" ? "KEY" : "0");
    return container;
  }

  Strings keys_given(const std::string& name) const {
    Strings keys;
    for (const std::string& given : named_) {
      if (given.starts_with(name + ".") && !std::ranges::contains(keys, given.substr(name.size() + 1)))
        keys.push_back(given.substr(name.size() + 1));
    }
    return keys;
  }

  /// Gives an object its attributes.
  void restore(Interpreter& interpreter, Machine& machine, const Datum& object, const Datum& state) const {
    // A class without code is one of C++, such as packed weights. The operators that take one read its state.
    const syntax::Class* type = code_.find_class(object.cell->text);
    if (type == nullptr) {
      if (object.items().empty() && state.is(Kind::Tuple)) object.cell->content.items = state.items();
      return;
    }
    require(object.items().empty(), "{} is saved with arguments or items besides its state, which is not supported",
            object.cell->text);
    if (code_.find_method(object, "__setstate__") != nullptr) {
      try {
        interpreter.call_method(object, "__setstate__", {{state}});
      } catch (const Raised& raised) {
        fail("{} raises when it is loaded: {}", object.cell->text, raised.message);
      }
    } else {
      require(state.is(Kind::Dict), "the state of {} is {}, and it has no __setstate__ to read that", object.cell->text,
              state.kind);
      object.cell->content = state.cell->content;
    }
    // A pickle has named tuples as plain ones.
    for (const syntax::Parameter& field : type->fields) {
      const Datum* value = object.find(field.name);
      const syntax::Class* tuple =
          value != nullptr && value->is(Kind::Tuple) ? code_.find_class(field.annotation.text) : nullptr;
      if (tuple == nullptr || tuple->fields.size() != value->items().size() || !value->cell->content.keys.empty())
        continue;
      for (const syntax::Parameter& item : tuple->fields)
        value->cell->content.keys.push_back(machine.heap.text(item.name));
    }
    const Datum* training = object.find("training");
    if (machine.keeps_training || type->base != "Module" || training == nullptr || *training != Datum::of(true)) return;
    machine.heap.set_item(object, machine.heap.text("training"), Datum::of(false));
    interpreter.switched_to_eval.insert(object.cell);
  }

  static void name_tree(const Datum& root, const std::string& root_path, Heap& heap) {
    std::unordered_set<const Cell*> seen;
    for (std::deque<std::pair<Datum, std::string>> pending{{root, root_path}}; !pending.empty(); pending.pop_front()) {
      const auto& [datum, path] = pending.front();
      if (datum.kind < Kind::Tensor || !datum.cell->path.empty() || !seen.insert(datum.cell).second) continue;
      heap.spend(path.size() / sizeof(Datum));
      datum.cell->path = path;
      const Content& content = datum.cell->content;
      if (content.value != nullptr) content.value->name = path;
      for (size_t i = 0; i < content.items.size(); ++i) {
        pending.emplace_back(content.items[i],
                             (path.empty() ? "" : path + ".") +
                                 (i < content.keys.size() ? to_string(content.keys[i]) : std::to_string(i)));
      }
    }
  }

  /// The module's own hooks run in Python's __call__, so its code doesn't call them.
  Data hooks(Interpreter& interpreter, const Datum& root, const std::string& kind) const {
    const auto& constants = code_.find_class(root.cell->text)->constants;
    return method_ == "forward" && constants.contains(kind) ? interpreter.evaluate(constants.at(kind)).items() : Data();
  }

  Datum call(Interpreter& interpreter, Heap& heap, const Datum& root, const Data& flat) const {
    Arguments arguments;
    auto next = flat.begin();
    for (const auto& [name, argument] : arguments_) {
      if (argument.kind == Kind::Unset) continue;
      arguments.values.push_back(assemble(argument, heap, next));
      arguments.keywords.push_back(name);
    }
    for (const Datum& hook : hooks(interpreter, root, "__forward_pre_hooks__")) {
      const Datum changed = interpreter.call_method(root, hook.text(), {{heap.tuple(arguments.values)}});
      if (!changed.is(Kind::None)) arguments = {changed.is(Kind::Tuple) ? changed.items() : Data{changed}};
    }
    Datum result = interpreter.call_method(root, method_, arguments);
    for (const Datum& hook : hooks(interpreter, root, "__forward_hooks__")) {
      const Datum changed = interpreter.call_method(root, hook.text(), {{heap.tuple(arguments.values), result}});
      if (!changed.is(Kind::None)) result = changed;
    }
    return result;
  }

  Folder folder_;
  mutable Code code_;
  std::string method_;
  Strings named_;
  size_t positional_;
  std::vector<std::pair<std::string, Argument>> arguments_;
};

}  // namespace

std::unique_ptr<Module> open_script(const Folder& folder, const ReadRequest& request) {
  return std::make_unique<ScriptModule>(folder, request);
}

}  // namespace netgraft::torch
