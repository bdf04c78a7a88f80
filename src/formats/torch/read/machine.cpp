#include "formats/torch/read/machine.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "builder/watcher.hpp"
#include "formats/torch/read/quantized.hpp"
#include "formats/torch/read/torch.hpp"
#include "frontend/user_operators.hpp"
#include "support/indexed.hpp"

namespace netgraft::torch {
namespace {

/// Calls `visit` on each argument, and on the items of those that are lists.
void for_each_operand(const Data& arguments, const auto& visit) {
  for (const Datum& argument : arguments) {
    if (!argument.is_sequence() || argument.is_open_list()) {
      visit(argument);
    } else {
      for (const Datum& item : argument.items()) visit(item);
    }
  }
}

std::optional<Datum> first_of_kind(const Data& arguments, Kind kind) {
  std::optional<Datum> found;
  for_each_operand(arguments, [&](const Datum& datum) {
    if (!found && datum.is(kind)) found = datum;
  });
  return found;
}

/// "aten::add" for "aten::add_", and "aten::__and__" for "aten::__iand__". Empty if it doesn't work in place.
std::string functional_form(const std::string& op) {
  const size_t start = op.rfind(':') + 1;
  if (!op.ends_with("__")) return op.ends_with('_') ? op.substr(0, op.size() - 1) : "";
  return op.compare(start, 3, "__i") == 0 ? std::string(op).erase(start + 2, 1) : "";
}

void set_operator(Node& node, const std::string& op) {
  node.domain = op.substr(0, op.find(':'));
  node.op = op.substr(op.rfind(':') + 1);
}

std::optional<AttributeValue> as_attribute(const Datum& datum) {
  if (datum.is(Kind::Text)) return datum.text();
  if (datum.is_known_number())
    return datum.is(Kind::Float) ? AttributeValue(datum.real) : AttributeValue(datum.integer);
  if (!datum.is_sequence() || !std::ranges::all_of(datum.items(), &Datum::is_known_number)) return std::nullopt;
  Reals reals;
  Ints integers;
  for (const Datum& item : datum.items()) {
    reals.push_back(item.known_real());
    if (!item.is(Kind::Float)) integers.push_back(item.integer);
  }
  return integers.size() == reals.size() ? AttributeValue(integers) : AttributeValue(reals);
}

}  // namespace

Value* number_as(Builder& b, const Datum& number, DType dtype) {
  if (number.value != nullptr) return b.cast(number.value, dtype);
  if (number.is(Kind::Float)) return b.scalar(dtype, number.real);
  return b.constant(Tensor::of_ints(dtype, {}, Ints{number.known_integer()}));
}

Machine::Machine(Graph& graph, const Evaluation& options)
    : builder(graph, kLoweringOpset), evaluation(options), root_(graph) {}

void Machine::restart() {
  name_counts_.clear();
  conditions.clear();
  reached.clear();
  tensor_names.clear();
  for (Node* node : unknown_calls.nodes()) unknown_calls.erase(*node);
}

std::string Machine::current_call() const {
  return builder.origin ? Site{builder.origin->op, builder.origin->name}.describe() : "the program";
}

void Machine::warn(const std::string& text) {
  if (warned_.insert(text).second) warnings.push_back(fmt::format("{}: {}", current_call(), text));
}

bool Machine::trains(bool requested) {
  if (!requested || keeps_training || !has_baked_mode) return requested;
  has_left_training = true;
  return false;
}

Datum Machine::call(const Site& site, Arguments arguments) {
  std::string name = site.name;
  if (name.empty()) {
    name = (path.empty() ? "" : path + "/") + site.op.substr(site.op.rfind(':') + 1);
    if (const int earlier = name_counts_[name]++; earlier > 0) name += fmt::format("_{}", earlier);
  }
  builder.origin = std::make_shared<const Origin>(name, site.op);
  expected_results = site.results.size();
  return in_context([&] { return Site{site.op, name}.describe(); },
                    [&] {
                      const Datum out = arguments.take("out");
                      Datum result = dispatch(site.op, std::move(arguments), site.results);
                      if (!out.is(Kind::None)) {
                        // PyTorch resizes `out` if it has to.
                        const bool is_resized = out.is(Kind::Tensor) && result.is(Kind::Tensor) &&
                                                read(out)->type.shape != read(result)->type.shape;
                        require(!is_resized || (!out.cell->view && !out.cell->has_views),
                                "its argument out has views, so it can't be resized");
                        store(out, result);
                        result = out;
                      }
                      name_results(result, name);
                      return result;
                    });
}

void Machine::name_results(Datum& result, const std::string& name) {
  if (result.is_sequence() && !result.is_open_list() && result.cell->path == name) {
    for (auto [index, item] : indexed(result.cell->content.items))
      name_results(item, fmt::format("{}:{}", name, index));
  }
  if (!result.is(Kind::Tensor) && !result.is(Kind::Failed)) return;
  const auto cut = std::ranges::find(evaluation.cut_points, name, &std::pair<std::string, Type>::first);
  if (cut != evaluation.cut_points.end() && !cut_inputs_.contains(name)) {
    Type type = result.is(Kind::Tensor) ? read(result)->type : Type{DType::Float32};
    if (cut->second.is_known()) type.dtype = cut->second.dtype;
    if (cut->second.shape) type.shape = cut->second.shape;
    require(type.shape.has_value(), "its shape is unknown; give it as --inputs {}:[...]", name);
    cut_inputs_[name] = root_.add_input(name, type);
  }
  if (cut != evaluation.cut_points.end()) {
    // An operator that works in place returns its operand, which the program may go on to read.
    if (result.is(Kind::Tensor) && !functional_form(builder.origin->op).empty())
      return write(result, cut_inputs_.at(name));
    result = tensor(cut_inputs_.at(name));
  }
  if (!result.is(Kind::Tensor) || &builder.graph() != &root_ || result.cell->content.doubt.is(Kind::Failed)) return;
  Value* value = result.cell->content.value;
  if (value->name.empty()) value->name = name;
  if (evaluation.outputs.empty()) return;
  tensor_names.push_back(name);
  if (std::ranges::contains(evaluation.outputs, name)) reached[name] = read(result);
}

void Machine::store(const Datum& target, const Datum& result) {
  if (target.is(Kind::Failed)) return;
  if (target.is(Kind::Complex)) {
    require(result.is(Kind::Complex), "it can't write {} into a complex tensor", result.kind);
    // Either part of the result may be a part of the target.
    const Values parts{read(result.items()[0]), read(result.items()[1])};
    for (const size_t part : {0, 1}) store(target.items()[part], tensor(parts[part]));
    return;
  }
  if (target.is(Kind::Quantized) && !result.is(Kind::Failed)) {
    const Quantized written = Quantized::of(result);
    Quantized kept = Quantized::of(target);
    const bool has_new_scale = written.scale != kept.scale || written.zero_point != kept.zero_point;
    require(!has_new_scale || (!kept.integers.cell->view && !kept.integers.cell->has_views),
            "it changes the scale of a quantised tensor that has views");
    store(kept.integers, written.integers);
    if (has_new_scale) heap.edit(target.cell).items = {kept.integers, written.scale, written.zero_point, written.axis};
    return;
  }
  require(target.is(Kind::Tensor), "it can't write into {}", target.kind);
  if (result.is(Kind::Failed)) {
    heap.mutate(root_of(target.cell), current_call()).doubt = result;
  } else if (result != target) {
    write(target, builder.cast(read(result), read(target)->dtype()));
  }
}

Datum Machine::in_place(const std::string& op, const Arguments& arguments, const std::vector<Type>& results) {
  require(!arguments.values.empty(), "it has no operand");
  const Datum target = arguments.values[0];
  if (target.is(Kind::List) && op == "aten::add") return dispatch("aten::extend", arguments, results);
  const auto overloads = overloads_of(op);
  if (overloads.empty() || overloads[0].row->role < Role::Views || !target.is(Kind::Tensor)) {
    store(target, dispatch(op, arguments, results));
    return target;
  }
  // Such as squeeze_(): the tensor becomes a view of what it was.
  Cell& cell = *target.cell;
  if (op == "aten::detach") return target;
  require(!cell.has_views && cell.aliases.empty() && cell.path.empty() && cell.birth >= heap.trial_mark(),
          "it changes the shape of a tensor that is shared; use the form without the underscore");
  Arguments moved = arguments;
  moved.values[0].cell = heap.make();
  *moved.values[0].cell = cell;
  cell = *dispatch(op, moved, results).cell;
  return target;
}

std::optional<Datum> Machine::on_complex_parts(const std::string& op, const Arguments& arguments) {
  Data results;
  for (const size_t part : {0, 1}) {
    Arguments reals = arguments;
    for (Datum& argument : reals.values) {
      if (argument.is_sequence() && first_of_kind({argument}, Kind::Complex)) {
        Data items = argument.items();
        for (Datum& item : items) {
          item = item.is(Kind::Complex) ? item.items()[part] : part == 0 ? item : call("aten::zeros_like", {item});
        }
        argument = heap.list(items);
      }
      if (argument.is(Kind::Complex)) argument = argument.items()[part];
    }
    const auto overloads = overloads_of(op);
    const auto found =
        std::ranges::find_if(overloads, [&](const Overload& overload) { return bind(overload, reals).has_value(); });
    if (found == overloads.end() || found->row->role < Role::Moves) return std::nullopt;
    results.push_back(run(op, *found, *bind(*found, reals)));
    if (found->row->role == Role::Measures) return results[0];
  }
  if (results[0].is(Kind::Tensor)) return heap.compound(Kind::Complex, results);
  Data items;
  for (const auto& [real, imaginary] : std::views::zip(results[0].items(), results[1].items())) {
    items.push_back(heap.compound(Kind::Complex, {real, imaginary}));
  }
  return heap.compound(results[0].kind, items);
}

bool Machine::is_user_defined(const std::string& op) const {
  Node node;
  set_operator(node, op);
  return evaluation.user.defines(node);
}

Datum Machine::dispatch(const std::string& op, Arguments arguments, const std::vector<Type>& results) {
  const auto overloads = overloads_of(op);
  if (overloads.empty()) {
    if (const std::string plain = functional_form(op); !plain.empty() && functional_form(plain).empty())
      return in_place(plain, arguments, results);
    // As in view_copy, which a decomposed program has.
    const std::string viewing = op.ends_with("_copy") ? op.substr(0, op.size() - 5) : "";
    if (!overloads_of(viewing).empty()) {
      const Datum view = dispatch(viewing, arguments, results);
      if (!view.is_sequence()) return call("aten::clone", {view});
      return heap.list(view.items() |
                       std::views::transform([&](const Datum& item) { return call("aten::clone", {item}); }) |
                       std::ranges::to<Data>());
    }
  }
  if (overloads.empty() || (!results.empty() && is_user_defined(op))) return unknown(op, arguments, results);

  const auto failure = first_of_kind(arguments.values, Kind::Failed);
  if (!failure && first_of_kind(arguments.values, Kind::Complex)) {
    if (const auto result = on_complex_parts(op, arguments)) return *result;
  }
  if (!failure && first_of_kind(arguments.values, Kind::Quantized)) {
    if (const auto result = call_on_quantized(*this, op, arguments)) return *result;
  }
  for (const Overload& overload : overloads) {
    if (failure && overload.row->role != Role::Holds) continue;
    auto bound = bind(overload, arguments);
    if (!bound) continue;
    const Datum result = run(op, overload, std::move(*bound));
    const Datum format = arguments.take("memory_format");
    constexpr int64_t kChannelsLast = 2;
    if (result.is(Kind::Tensor) && format.is(Kind::Int) && format.integer >= kChannelsLast)
      result.cell->layout = Layout::Unknown;
    return result;
  }
  if (failure) return *failure;
  if (const auto complex = first_of_kind(arguments.values, Kind::Complex)) read(*complex);
  Strings described;
  for (const Datum& argument : arguments.values) described.emplace_back(format_as(argument.kind));
  for (auto [keyword, text] :
       std::views::zip(arguments.keywords, described | std::views::drop(arguments.positional_count()))) {
    text = fmt::format("{} as {}", text, keyword);
  }
  fail("it is not supported with these arguments: {}", fmt::to_string(fmt::join(described, ", ")));
}

Datum Machine::run(const std::string& op, const Overload& overload, Data arguments) {
  Call call(*this, builder, op, overload, std::move(arguments));
  if (observer) observer(call);
  const Result result = overload.row->translate(call);
  call.require_all_read();
  if (!result.is_new) return result.datum;
  if (LoweringWatcher* watcher = lowering_watcher()) {
    Values operands;
    for_each_operand(call.arguments(), [&](const Datum& datum) {
      if (datum.is(Kind::Tensor)) operands.push_back(datum.cell->content.value);
    });
    watcher->after_translation(builder.origin, operands, result.values);
  }

  heap.spend(Heap::kStepsPerTranslation);
  bool is_dense = overload.is_dense;
  for_each_operand(call.arguments(), [&](const Datum& datum) {
    is_dense = is_dense && (!datum.is(Kind::Tensor) || datum.cell->layout == Layout::Contiguous);
  });
  const Role role = overload.row->role;
  const bool is_view = role >= Role::Views && role != Role::Measures;
  Data tensors;
  for (Value* value : result.values) {
    if (value == nullptr) {
      tensors.push_back(heap.failed(fmt::format("output {} of {} is not supported", tensors.size(), current_call())));
    } else if (is_view) {
      tensors.push_back(view_of(op, overload, call, value, tensors.size()));
    } else {
      tensors.push_back(tensor(value, call.layout.value_or(is_dense ? Layout::Contiguous : Layout::Unknown)));
    }
  }
  if (result.datum.is(Kind::Tensor)) return tensors[0];
  const Datum several = heap.compound(result.datum.kind, std::move(tensors));
  // So that its items take their names from this call.
  if (builder.origin) several.cell->path = builder.origin->name;
  return several;
}

Datum Machine::unknown(const std::string& op, const Arguments& arguments, const std::vector<Type>& results) {
  const auto failure = first_of_kind(arguments.values, Kind::Failed);
  Node& node = *unknown_calls.add_node(op, {}, results.size());
  set_operator(node, op);
  node.name = builder.origin->name;
  Values inputs;
  for (const auto& [index, argument] : indexed(arguments.values)) {
    const int64_t keyword = index - static_cast<int64_t>(arguments.positional_count());
    if (auto attribute = as_attribute(argument)) {
      node.attributes.set(
          {keyword >= 0 ? arguments.keywords[keyword] : fmt::format("argument{}", index), std::move(*attribute)});
      continue;
    }
    for_each_operand({argument}, [&](const Datum& item) {
      inputs.push_back(item.is(Kind::Tensor) ? read(item)
                       : item.is_number()    ? number_as(builder, item, dtype_of_number(item.kind))
                                             : nullptr);
      node.set_input(inputs.size() - 1, unknown_calls.add_input("", {}));
    });
  }
  UserOperators& user = evaluation.user;
  const bool is_defined = user.defines(node);
  if (failure || (!is_defined && !user.keep_unsupported)) {
    if (is_defined || user.keep_unsupported) unknown_calls.erase(node);
    return failure ? *failure : heap.failed(fmt::format("{} is not supported", current_call()));
  }
  require(!results.empty(),
          "it has no result, so it must write into an operand; only an operator that returns its results can be "
          "defined or kept");
  for (Value* output : node.outputs()) {
    output->type = results[output->index()];
    unknown_calls.add_output(output);
  }
  Data tensors;
  for (Value* value :
       is_defined ? user.translate(node, inputs, builder, &operators()) : user.keep(node, inputs, builder)) {
    tensors.push_back(tensor(value));
  }
  unknown_calls.clear_outputs();
  unknown_calls.erase(node);
  return tensors.size() == 1 ? tensors[0] : heap.tuple(tensors);
}

}  // namespace netgraft::torch
