#include "formats/tflite/read/importer.hpp"

#include "analysis/kernels/kernels.hpp"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "formats/tflite/read/options.hpp"
#include "formats/tflite/read/tensors.hpp"
#include "frontend/lowering.hpp"
#include "frontend/refusal.hpp"
#include "support/indexed.hpp"
#include "support/limits.hpp"

namespace netgraft::tflite {
namespace {

/// What a tensor stands for: a value, or a handle.
struct Slot {
  Value* value = nullptr;
  Variable* variable = nullptr;
};
using Slots = std::vector<Slot>;

/// What all subgraphs of one model share.
struct Import {
  const File& file;
  const ImportSettings& settings;
  Graph& main;
  Variables variables{main};
  /// While the subgraph of a CALL_ONCE runs.
  bool is_loading = false;
  Imported found;
  int depth = 0;
  int loop_depth = 0;
  uint64_t calls = 0;
};

/// One run of one subgraph.
class SubgraphImporter {
 public:
  SubgraphImporter(Import& shared, int64_t index, Graph& graph)
      : shared_(shared), file_(shared.file), index_(index), subgraph_(file_.subgraph(index)), graph_(graph) {}

  Slots run(const Slots& arguments) {
    constexpr int kDeepestCall = 32;
    require(++shared_.depth <= kDeepestCall, "its subgraphs call one another more than {} deep", kDeepestCall);
    const Ints inputs = ints_of(subgraph_.inputs());
    require(arguments.size() == inputs.size(), "the subgraph {} takes {} operands, but gets {}", index_, inputs.size(),
            arguments.size());
    for (size_t i = 0; i < inputs.size(); ++i) slots_[inputs[i]] = arguments[i];
    for (const auto& [number, op] : indexed(items_of(subgraph_.operators()))) {
      shared_.calls += 1 + ((ints_of(op->inputs()).size() + ints_of(op->outputs()).size()) / 8);
      require(shared_.calls <= kMostInlinedNodes / 4, "with its subgraphs inlined it has more than {} operators",
              kMostInlinedNodes / 4);
      in_context([&] { return fmt::format("operator {} of subgraph {}", number, index_); }, [&] { add_operator(*op); });
    }
    --shared_.depth;
    return slots_at(subgraph_.outputs());
  }

  const fb::Tensor& tensor(int64_t index) const { return *item_at(subgraph_.tensors(), index, "the tensor"); }

  std::string name_of(int64_t index) const {
    const std::string name = text_of(tensor(index).name());
    return name.empty() ? fmt::format("tensor_{}", index) : name;
  }

  /// As the graph has it, which under --dequantize is not as the file does.
  Type type_at(int64_t index) const {
    Type type = in_context([&] { return describe(index); }, [&] { return type_of(tensor(index)); });
    if (shared_.settings.dequantizes && scales_at(index)) type.dtype = DType::Float32;
    return type;
  }

 private:
  std::string describe(int64_t index) const { return fmt::format("the tensor '{}'", name_of(index)); }

  const std::optional<Scales>& scales_at(int64_t index) const {
    if (!scales_.contains(index)) {
      const fb::Tensor& stored = tensor(index);
      scales_[index] = in_context([&] { return describe(index); }, [&] { return scales_of(file_, subgraph_, stored); });
    }
    return scales_.at(index);
  }

  Attributes notes_for_reading(int64_t index) const {
    Attributes notes;
    if (scales_at(index)) note_scales(notes, input_place(0), *scales_at(index));
    if (shared_.settings.dequantizes) notes.set({kIsDequantized, 1});
    return notes;
  }

  /// Its operator finds it filled with zeros at first, and changes it in place.
  Variable& variable_tensor(int64_t index) {
    Variable& variable = shared_.variables.find(fmt::format("tensor {} {}", index_, index), name_of(index));
    if (variable.initial != nullptr) return variable;
    require(is_arithmetic(dtype_of(tensor(index))), "{} is a variable that holds no numbers", describe(index));
    // LiteRT starts only int8 at its zero point.
    const bool has_own_zero =
        scales_at(index) && scales_at(index)->is_uniform() && dtype_of(tensor(index)) == DType::Int8;
    const Tensor zero = has_own_zero ? scales_at(index)->zero_points : Tensor::scalar(dtype_of(tensor(index)), 0);
    variable.initial = shared_.main.add_constant(broadcast_to(zero, ints_of(tensor(index).shape())));
    return variable;
  }

  Slot slot_at(int64_t index) {
    if (index == -1) return {};
    if (tensor(index).is_variable() && !slots_.contains(index))
      return {shared_.variables.read(variable_tensor(index), type_at(index), notes_for_reading(index))};
    Slot& slot = slots_[index];
    if (slot.value != nullptr || slot.variable != nullptr) return slot;
    auto content = in_context([&] { return describe(index); }, [&] { return content_of(file_, tensor(index)); });
    if (const Ints shape = ints_of(tensor(index).shape()); !content && std::ranges::contains(shape, 0)) {
      const DType dtype = dtype_of(tensor(index));
      content = dtype == DType::String ? Tensor::of_strings(shape, {}) : Tensor::from_bytes(dtype, shape, {});
    }
    require(content.has_value(), "{} has no content, and no operator before makes it", describe(index));
    if (content->dtype() == DType::Float16) shared_.found.has_float16_weights = true;
    return slot = {graph_.add_constant(*content, name_of(index))};
  }

  Slots slots_at(const flatbuffers::Vector<int32_t>* indices) {
    Slots slots;
    for (const int64_t index : items_of(indices)) slots.push_back(slot_at(index));
    return slots;
  }

  static Values values_in(const Slots& slots) {
    require(std::ranges::none_of(slots, [](const Slot& slot) { return slot.variable != nullptr; }),
            "it takes or gives the handle of a variable, which is not supported there");
    return slots | std::views::transform(&Slot::value) | std::ranges::to<Values>();
  }

  void set_results(const fb::Operator& op, const Slots& results) {
    const Ints outputs = ints_of(op.outputs());
    require(results.size() >= outputs.size(), "it has {} results, but only {} are computed", outputs.size(),
            results.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (results[i].value != nullptr && results[i].value->name.empty()) results[i].value->name = name_of(outputs[i]);
      slots_[outputs[i]] = results[i];
    }
  }

  Node& begin_node(const fb::Operator& op, const Values& operands, Attributes attributes) {
    Node& node = *graph_.add_node(file_.operator_name(op), operands, 0);
    node.domain = "tflite";
    const Ints outputs = ints_of(op.outputs());
    node.name = outputs.empty() ? node.op : name_of(outputs[0]);
    node.attributes = std::move(attributes);
    if (shared_.settings.dequantizes) node.attributes.set({kIsDequantized, 1});
    return node;
  }

  Value* add_result(Node& node, int64_t index) {
    const std::string place = output_place(node.output_count());
    if (scales_at(index)) note_scales(node.attributes, place, *scales_at(index));
    Value* result = node.add_output();
    result->type = type_at(index);
    node.attributes.set({place + kTypeSuffix, result->dtype()});
    if (result->rank() > 0) node.attributes.set({place + kRankSuffix, result->rank()});
    // Old files have no shape where it is unknown.
    if (result->rank() == 0 && !tensor(index).has_rank()) result->type.shape.reset();
    return result;
  }

  void finish_node(const fb::Operator& op, Node& node) {
    Slots results;
    for (const int64_t index : items_of(op.outputs())) results.push_back({add_result(node, index)});
    set_results(op, results);
  }

  void write(Variable& variable, Value* value) {
    require(&graph_ == &shared_.main, "it changes the variable '{}' inside a branch or a loop, which is not supported",
            variable.name);
    (shared_.is_loading ? variable.initial : variable.written) = value;
  }

  void add_plain(const fb::Operator& op, const Slots& operands, Attributes attributes) {
    constexpr size_t kLstmIntermediates = 5;
    Node& node = begin_node(op, values_in(operands), std::move(attributes));
    if (file_.is_custom(op) && node.op.starts_with("Flex") &&
        tensorflow::operators().find(node.op.substr(4)) != nullptr)
      node.attributes.set({kTranslatorAttribute, std::string("Flex")});
    if (const Ints inner = ints_of(op.intermediates()); inner.size() == kLstmIntermediates && scales_at(inner.back()))
      note_scales(node.attributes, kHiddenPlace, *scales_at(inner.back()));
    const Ints inputs = ints_of(op.inputs());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != -1 && scales_at(inputs[i])) note_scales(node.attributes, input_place(i), *scales_at(inputs[i]));
    }
    finish_node(op, node);
    const auto weights = noted_scales(node.attributes, input_place(1));
    if (weights && node.op != "EMBEDDING_LOOKUP" && !noted_scales(node.attributes, output_place(0)) &&
        node.output_count() > 0 && is_float(node.output()->dtype()))
      shared_.found.has_dynamic_ranges = true;
    // Their translators give the new state after the results.
    const bool keeps_state = node.op.contains("LSTM") || node.op.contains("RNN") || node.op == "SVDF";
    for (const int64_t index : inputs) {
      if (keeps_state && index != -1 && tensor(index).is_variable())
        write(variable_tensor(index), add_result(node, index));
    }
  }

  Slots call(int64_t index, const Slots& arguments, Graph& graph) {
    return SubgraphImporter(shared_, index, graph).run(arguments);
  }

  /// TensorFlow's translators would take any tensor that has elements for true.
  static Slot as_scalar(Graph& graph, const Slot& condition) {
    Node& node = *graph.add_node("RESHAPE", values_in({condition}));
    node.domain = "tflite";
    node.name = "condition";
    return {node.output()};
  }

  void add_branches(const fb::Operator& op, const Slots& operands, const Ints& branches) {
    require(!operands.empty() && !branches.empty(), "it lacks its condition or its branches");
    Node& node = begin_node(op, values_in({as_scalar(graph_, operands[0])}), {});
    for (const int64_t branch : branches) {
      const size_t number = node.regions().size();
      Graph& region = node.add_region(node.op != "IF" ? fmt::format("branch_{}", number)
                                      : number == 0   ? "then_branch"
                                                      : "else_branch");
      add_outputs(region, call(branch, {operands.begin() + 1, operands.end()}, region));
    }
    finish_node(op, node);
  }

  static void add_outputs(Graph& region, const Slots& results) {
    for (Value* result : values_in(results)) {
      require(result != nullptr, "a result of its subgraph is missing");
      region.add_output(result);
    }
  }

  /// What the body only passes on is captured, so that weights stay constants.
  void add_loop(const fb::Operator& op, Slots state, const Attributes& options) {
    require(++shared_.loop_depth <= kDeepestLoop, "its loops nest more than {} deep", kDeepestLoop);
    const fb::Subgraph& body = file_.subgraph(options.integer("body", 0));
    const Ints before = ints_of(body.inputs());
    const Ints after = ints_of(body.outputs());
    require(before.size() == state.size() && after.size() == state.size(), "its body doesn't take and give {} values",
            state.size());
    Ints carried;
    for (size_t i = 0; i < state.size(); ++i) {
      if (before[i] != after[i] && state[i].variable == nullptr) carried.push_back(static_cast<int64_t>(i));
    }
    Node& node = begin_node(op, values_in(permuted(state, carried)), {});
    for (const std::string name : {"cond", "body"}) {
      Graph& region = node.add_region(name);
      Slots arguments = state;
      for (const int64_t i : carried) arguments[i] = {region.add_input("", {})};
      const Slots results = call(options.integer(name, 0), arguments, region);
      require(name == "body" || results.size() == 1, "its condition has {} results", results.size());
      add_outputs(region, name == "body" ? permuted(results, carried) : Slots{as_scalar(region, results[0])});
    }
    for (const int64_t i : carried) state[i] = {add_result(node, item_at(op.outputs(), i, "the result"))};
    set_results(op, state);
    --shared_.loop_depth;
  }

  /// Returns whether it is one that makes or takes a handle.
  bool add_resource_operator(const std::string& name, const fb::Operator& op, const Slots& operands,
                             const Attributes& options) {
    if (name == "VAR_HANDLE" || name == "HASHTABLE") {
      const std::string own_name = options.text("shared_name", fmt::format("table_{}", options.integer("table_id", 0)));
      const std::string key = fmt::format("{} {:?} {:?}", name, options.text("container", ""), own_name);
      set_results(op, {{.variable = &shared_.variables.find(key, own_name)}});
      return true;
    }
    if (!name.ends_with("_VARIABLE") && (!name.starts_with("HASHTABLE_") || name == "HASHTABLE_LOOKUP")) return false;
    require(!operands.empty() && operands[0].variable != nullptr,
            "its first operand must be a handle that is known when converting");
    Variable& variable = *operands[0].variable;
    Values values = values_in({operands.begin() + 1, operands.end()});
    if (name == "READ_VARIABLE") {
      const int64_t index = item_at(op.outputs(), 0, "the result");
      Value* value = shared_.is_loading ? variable.initial
                                        : shared_.variables.read(variable, type_at(index), notes_for_reading(index));
      finish_node(op, begin_node(op, {value}, notes_for_reading(index)));
    } else if (name == "ASSIGN_VARIABLE") {
      require(values.size() == 1 && values[0] != nullptr, "it needs one value");
      write(variable, values[0]);
    } else if (name == "HASHTABLE_IMPORT") {
      require(values.size() == 2, "it needs keys and values");
      // A table that is filled stays as it is.
      if (variable.initial == nullptr)
        std::tie(variable.initial, variable.table_values) = std::pair(values[0], values[1]);
      require(&graph_ == &shared_.main, "it fills a table inside a branch or a loop, which is not supported");
    } else {
      require(variable.initial != nullptr, "nothing has filled its table");
      values.insert(values.begin(), {variable.initial, variable.table_values});
      finish_node(op, begin_node(op, values, {}));
    }
    return true;
  }

  /// The operator of a subgraph that combines two numbers.
  std::string combination_in(int64_t index) const {
    const fb::Subgraph& body = file_.subgraph(index);
    const auto operators = items_of(body.operators());
    if (operators.empty() && ints_of(body.inputs()).size() == 2 &&
        ints_of(body.outputs()) == Ints{body.inputs()->Get(1)})
      return "";
    const bool is_plain =
        operators.size() == 1 && std::ranges::is_permutation(ints_of(operators[0]->inputs()), ints_of(body.inputs()));
    require(is_plain, "its body must be one operator on its two operands");
    return file_.operator_name(*operators[0]);
  }

  void add_operator(const fb::Operator& op) {
    const Slots operands = slots_at(op.inputs());
    Attributes options = options_of(file_, op);
    const std::string name = file_.is_custom(op) ? "" : file_.operator_name(op);
    if (name == "IF") {
      add_branches(op, operands, {options.integer("then_branch", 0), options.integer("else_branch", 0)});
    } else if (name == "STABLEHLO_CASE") {
      add_branches(op, operands, options.ints("branches", {}));
    } else if (name == "WHILE") {
      add_loop(op, operands, options);
    } else if (name == "STABLEHLO_COMPOSITE") {
      set_results(op, call(options.integer("body", 0), operands, graph_));
    } else if (name == "CALL_ONCE") {
      const bool was_loading = std::exchange(shared_.is_loading, true);
      call(options.integer("body", 0), {}, graph_);
      shared_.is_loading = was_loading;
    } else if (!add_resource_operator(name, op, operands, options)) {
      if (name == "STABLEHLO_SCATTER" || name == "STABLEHLO_REDUCE_WINDOW")
        options.set({"body", combination_in(options.integer("body", 0))});
      add_plain(op, operands, std::move(options));
    }
  }

  Import& shared_;
  const File& file_;
  int64_t index_;
  const fb::Subgraph& subgraph_;
  Graph& graph_;
  std::unordered_map<int64_t, Slot> slots_;
  mutable std::unordered_map<int64_t, std::optional<Scales>> scales_;
};

}  // namespace

Imported import_subgraph(const File& file, int64_t index, const ImportSettings& settings, Graph& graph) {
  Import shared{file, settings, graph};
  SubgraphImporter importer(shared, index, graph);
  const fb::Subgraph& subgraph = file.subgraph(index);
  graph.name = text_of(subgraph.name());
  Slots arguments;
  for (const int64_t input : items_of(subgraph.inputs()))
    arguments.push_back({graph.add_input(importer.name_of(input), importer.type_at(input))});
  const Slots results = importer.run(arguments);
  for (const auto& [result, output] : std::views::zip(results, items_of(subgraph.outputs()))) {
    const std::string name = importer.name_of(output);
    require(result.value != nullptr, "its output '{}' is a handle, and no tensor", name);
    graph.add_output(result.value, {.name = name});
  }
  shared.found.states = shared.variables.finish(settings.freezes_state);
  return shared.found;
}

}  // namespace netgraft::tflite
