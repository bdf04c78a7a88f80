#include "formats/torch/read/exported_graph.hpp"

#include <algorithm>
#include <ranges>

#include "builder/conditions.hpp"
#include "formats/torch/read/control.hpp"
#include "formats/torch/read/storage.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

/// "aten::add" for "torch.ops.aten.add.Tensor". Arithmetic on sizes names Python's own functions.
std::string operator_of(const std::string& target) {
  const auto parts = split(target, '.');
  if (target.starts_with("torch.ops.") && parts.size() >= 4) return fmt::format("{}::{}", parts[2], parts[3]);
  static const std::map<std::string_view, std::string_view> renamed = {
      {"_sym_sqrt", "aten::sqrt"},    {"and_", "aten::__and__"},      {"getitem", "aten::__getitem__"},
      {"lshift", "aten::__lshift__"}, {"mod", "aten::remainder"},     {"or_", "aten::__or__"},
      {"pos", "aten::positive"},      {"rshift", "aten::__rshift__"}, {"sym_float", "aten::Float"},
      {"sym_int", "aten::Int"},       {"sym_max", "prim::max"},       {"sym_min", "prim::min"},
      {"sym_not", "aten::__not__"},   {"truediv", "aten::div"},       {"trunc", "aten::Int"}};
  const std::string_view name = parts.empty() ? "" : parts.back();
  return renamed.contains(name) ? std::string(renamed.at(name)) : fmt::format("aten::{}", name);
}

double real_of(const Json& number) {
  if (!number.is_string()) return number.get<double>();
  const auto real = parse_real(number.get<std::string>());
  require(real.has_value(), "the program has {} for a number", number.dump());
  return *real;
}

/// In the numbers that TorchScript prints.
int64_t memory_format_of(int64_t code) {
  constexpr auto kFormats = std::to_array<int64_t>({0, 0, 2, 3, 1});
  require(code >= 0 && code < std::ssize(kFormats), "torch.export's memory format number {} is not supported", code);
  return kFormats[code];
}

/// "u0 <= 6" for "Runtime assertion failed for expression u0 <= 6 on node 'le'".
std::string_view expression_in(std::string_view message) {
  constexpr std::string_view kStart = "Runtime assertion failed for expression ";
  if (!message.starts_with(kStart)) return message;
  message.remove_prefix(kStart.size());
  return message.substr(0, message.rfind(" on node "));
}

/// Where a dimension comes from data, the exporter repeats that it isn't negative, and its operator's own limit.
bool restates_range(std::string_view expression, const Value& holds) {
  const auto words = split(expression, ' ');
  if (words.size() != 3 || !words[0].starts_with('u') || !parse_integer(words[0].substr(1))) return false;
  if (words[1] == ">=") return words[2] == "0";
  const Node* comparison = holds.produced_by("LessOrEqual");
  if (comparison == nullptr) return false;
  const auto& compared = comparison->input(0)->elements;
  return parse_integer(words[2]) >= INT64_MAX - 1 || (compared && compared->at(0).is_size());
}

std::string module_stack_of(const Json& node) {
  const auto metadata = node.find("metadata");
  return metadata != node.end() && metadata->is_object() ? metadata->value("nn_module_stack", "") : "";
}

class GraphRun {
 public:
  GraphRun(Machine& machine, const Json& graph, int depth)
      : machine_(machine), heap_(machine.heap), graph_(graph), depth_(depth) {}

  Data run(const Data& inputs) {
    require(depth_ < 64, "its graphs are nested too deeply");
    require(inputs.size() == graph_.at("inputs").size(), "a graph takes {} values, but gets {}",
            graph_.at("inputs").size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values_[name_in(graph_.at("inputs")[i])] = inputs[i];
    is_resized_ =
        std::ranges::any_of(values_, [&](const auto& input) { return is_resized(input.first, input.second); });
    for (const Json& node : graph_.at("nodes")) run_node(node);
    Data results;
    for (const Json& output : graph_.at("outputs")) results.push_back(argument(output));
    check_assertions(results);
    return results;
  }

  Datum argument(const Json& one_of) {
    const auto [tag, content] = chosen(one_of);
    return tagged(tag, content);
  }

 private:
  Datum named(const std::string& name) {
    require(values_.contains(name), "the value '{}' is used before it is defined", name);
    return values_.at(name);
  }

  /// A guard may be put off until run time, and then it is such a node.
  void assert_scalar(const Json& inputs) {
    const Datum holds = argument(inputs.at(0).at("arg"));
    // What it tests isn't supported, or has been cut off. Any use of that is refused.
    if (holds.is(Kind::Failed)) return;
    const std::string text(expression_in(argument(inputs.at(1).at("arg")).text()));
    if (holds.value == nullptr) {
      require(holds.known_real() != 0,
              "it was exported on the condition {}, which these inputs break; give other shapes with --input-shapes, "
              "or export it again for these",
              text);
    } else if (!restates_range(text, *holds.value)) {
      const bool is_in_region = machine_.builder.graph().parent() != nullptr;
      (is_in_region ? assertions_ : machine_.conditions)
          .emplace_back(text, machine_.builder.cast(holds.value, DType::Bool));
    }
  }

  /// Those in a branch or a loop count only if it runs, so its own results check them. Any of these may go unused.
  void check_assertions(Data& results) {
    for (const auto& [text, holds] : assertions_) {
      for (Datum& result : results) {
        if (!result.is(Kind::Tensor)) continue;
        result = machine_.tensor(stop_unless(machine_.builder, holds, text, {machine_.read(result)})[0]);
      }
    }
  }

  Datum tagged(const std::string& tag, const Json& content) {
    heap_.spend(1);
    if (tag == "as_none") return Datum::none();
    if (tag == "as_tensor") return named(content.at("name"));
    if (tag == "as_name") return named(content);
    if (tag == "as_int" || tag == "as_layout") return Datum::of(content.get<int64_t>());
    if (tag == "as_float") return Datum::of(real_of(content));
    if (tag == "as_bool") return Datum::of(content.get<bool>());
    if (tag == "as_string" || tag == "as_operator") return heap_.text(content);
    if (tag == "as_device") return heap_.text(content.at("type"));
    if (tag == "as_scalar_type") return Datum::of(code_of(exported_dtype(content)));
    if (tag == "as_memory_format") return Datum::of(memory_format_of(content));
    if (tag == "as_complex")
      return heap_.compound(Kind::Complex,
                            {Datum::of(real_of(content.at("real"))), Datum::of(real_of(content.at("imag")))});
    if (content.is_array() && tag.ends_with('s')) {
      Data items;
      for (const Json& item : content) items.push_back(tagged(tag.substr(0, tag.size() - 1), item));
      return heap_.list(items);
    }
    if (tag == "as_sym_int" || tag == "as_sym_bool" || tag == "as_sym_float" || tag == "as_optional_tensor") {
      const auto [inner_tag, inner] = chosen(content);
      if (inner_tag != tag) return tagged(inner_tag, inner);
    }
    return heap_.failed(fmt::format("arguments of the kind '{}' are not supported", tag));
  }

  Type stated_type(const std::string& name) const {
    const Json& metas = graph_.at("tensor_values");
    if (!metas.contains(name)) return {};
    Shape shape;
    for (const Json& size : metas.at(name).at("sizes"))
      shape.push_back(size.contains("as_int") && !is_resized_ ? Dim(size.at("as_int").get<int64_t>()) : Dim::unknown());
    return {exported_dtype(metas.at(name).at("dtype")), shape};
  }

  bool is_resized(const std::string& name, const Datum& input) const {
    const auto stated = stated_type(name).shape;
    const Value* given = input.is(Kind::Tensor) ? input.cell->content.value : nullptr;
    if (!stated || given == nullptr || !given->has_rank()) return false;
    return !std::ranges::equal(*stated, given->shape(),
                               [](Dim old, Dim now) { return !old.is_constant() || old == now; });
  }

  /// The file says what each result was when it was exported, which is a check on the translators.
  void define(const std::string& name, const Datum& result) {
    values_[name] = result;
    const Type stated = stated_type(name);
    if (!result.is(Kind::Tensor) || !stated.is_known() || !machine_.evaluation.cut_points.empty()) return;
    Type& type = machine_.read(result)->type;
    if (!type.shape) type.shape = stated.shape;
    const auto may_agree = [](Dim ours, Dim theirs) {
      return !ours.is_constant() || !theirs.is_constant() || ours == theirs;
    };
    require(type.dtype == stated.dtype && std::ranges::equal(*type.shape, *stated.shape, may_agree),
            "its result would be {}, but was {} when it was exported", type.to_string(), stated.to_string());
    const Json& meta = graph_.at("tensor_values").at(name);
    require(is_strided(meta), "its result is sparse, which is not supported");
    const Json& strides = meta.at("strides");
    const auto sizes = stated.fixed_shape();
    if (sizes && std::ranges::all_of(strides, [](const Json& stride) { return stride.contains("as_int"); })) {
      result.cell->layout = layout_of(*sizes, fixed_sizes(strides));
    }
  }

  void run_node(const Json& node) {
    if (depth_ == 0) heap_.allow_translation();
    const Json& outputs = node.at("outputs");
    const std::string& target = node.at("target").get_ref<const std::string&>();
    Strings names;
    for (const Json& output : outputs) {
      if (!output.contains("as_tensors")) names.push_back(name_in(output));
      for (const Json& item : output.value("as_tensors", Json::array())) names.push_back(item.at("name"));
    }
    Site site{operator_of(target),
              node.contains("name") && node.at("name").is_string() ? node.at("name").get<std::string>()
              : names.empty()                                      ? ""
                                                                   : names[0],
              {}};
    for (const std::string& name : names) site.results.push_back(stated_type(name));
    if (site.op == "aten::_assert_scalar")
      return in_context([&] { return site.describe(); }, [&] { assert_scalar(node.at("inputs")); });

    Datum result = site.op.starts_with("higher_order::") ? higher_order(site, node.at("inputs")) : Datum();
    if (result.is(Kind::Unset)) {
      Arguments arguments;
      for (const Json& input : node.at("inputs")) {
        arguments.values.push_back(argument(input.at("arg")));
        const bool is_named = target.starts_with("torch.ops.") && !site.op.starts_with("higher_order::");
        if (is_named) arguments.keywords.push_back(input.at("name"));
      }
      machine_.called_by = module_stack_of(node);
      result = machine_.call(site, std::move(arguments));
    }
    Data results;
    for (const Datum& item :
         result.is_sequence() ? result.items() : Data(result.is(Kind::Failed) ? names.size() : 1, result)) {
      std::ranges::copy(item.is_sequence() ? item.items() : Data{item}, std::back_inserter(results));
    }
    in_context([&] { return site.describe(); },
               [&] {
                 for (const auto& [name, value] : std::views::zip(names, results)) define(name, value);
               });
  }

  /// Unset for an operator that isn't one of these.
  Datum higher_order(const Site& site, const Json& inputs) {
    const std::string_view op = std::string_view(site.op).substr(site.op.rfind(':') + 1);
    const auto at = [&](size_t index) { return argument(inputs.at(index).at("arg")); };
    const auto from = [&](size_t first) {
      Data values;
      for (size_t i = first; i < inputs.size(); ++i) values.push_back(at(i));
      return values;
    };
    const auto subgraph = [&](size_t index) {
      return [&, index](Data values, const Data& more = {}) {
        values.insert(values.end(), more.begin(), more.end());
        return run_graph(machine_, inputs.at(index).at("arg").at("as_graph").at("graph"), values, depth_ + 1);
      };
    };
    const auto truth = [&](const Datum& datum) { return machine_.call("aten::Bool", {datum}); };
    return in_context(
        [&] { return site.describe(); },
        [&]() -> Datum {
          if (op == "wrap_with_set_grad_enabled") return heap_.tuple(subgraph(1)(from(2)));
          if (op == "wrap_with_autocast") {
            require(at(2).known_real() == 0 || at(0).text() != "cpu",
                    "autocast is not supported; export the module without it, and convert with --fp16 or --bf16");
            return heap_.tuple(subgraph(4)(from(5)));
          }
          const bool is_control_flow = op == "map_impl" || op == "scan" || op == "cond" || op == "while_loop";
          if (!is_control_flow) return {};
          const size_t expected = op == "map_impl" ? 3 : 4;
          require(inputs.size() == expected, "it is supported with {} arguments, but has {}", expected, inputs.size());
          if (op == "map_impl") return scan(subgraph(0), {}, at(1).items(), at(2).items(), site.results.size());
          if (op == "scan") return scan(subgraph(0), at(1).items(), at(2).items(), at(3).items(), site.results.size());
          const Datum state = heap_.tuple(op == "cond" ? Data(site.results.size()) : at(2).items());
          if (op == "cond") {
            const auto arm = [&](size_t index) {
              return [&, index] { set_items(state, subgraph(index)(at(3).items())); };
            };
            branch(machine_, truth(at(0)), arm(1), arm(2));
          } else {
            repeat_while(
                machine_, [&] { return truth(subgraph(0)(state.items(), at(3).items()).at(0)); },
                [&] { set_items(state, subgraph(1)(state.items(), at(3).items())); });
          }
          return state;
        });
  }

  void set_items(const Datum& state, Data items) {
    require(items.size() == state.items().size(), "its graph returns {} values for {}", items.size(),
            state.items().size());
    heap_.edit(state.cell).items = std::move(items);
  }

  /// The body takes what is carried and one row of each of `scanned`. It returns the same, and the rows are stacked.
  Datum scan(const std::function<Data(Data, const Data&)>& body, const Data& initial, const Data& scanned,
             const Data& constant, size_t result_count) {
    require(!scanned.empty() && result_count >= initial.size(), "it has nothing to scan");
    const Datum zero = Datum::of(int64_t{0});
    const Datum carried = heap_.tuple(initial);
    Data rows;
    while (initial.size() + rows.size() < result_count) rows.push_back(heap_.list({}));
    repeat(machine_, machine_.call("aten::size", {scanned[0], zero}), [&](const Datum& step) {
      Data operands = carried.items();
      for (const Datum& x : scanned) operands.push_back(machine_.call("aten::select", {x, zero, step}));
      Data results = body(operands, constant);
      for (size_t i = 0; i < rows.size(); ++i) machine_.call("aten::append", {rows[i], results.at(initial.size() + i)});
      results.resize(initial.size());
      set_items(carried, results);
    });
    Data results = carried.items();
    for (const Datum& list : rows) results.push_back(machine_.call("aten::stack", {list}));
    return heap_.tuple(results);
  }

  Machine& machine_;
  Heap& heap_;
  const Json& graph_;
  int depth_;
  /// Whether an input has other sizes than the file states, which then says nothing about those of the results.
  bool is_resized_ = false;
  std::unordered_map<std::string, Datum> values_;
  std::vector<Condition> assertions_;
};

}  // namespace

std::pair<std::string, const Json&> chosen(const Json& one_of) {
  require(one_of.is_object() && one_of.size() == 1, "the program has a malformed choice");
  return {one_of.begin().key(), one_of.begin().value()};
}

DType exported_dtype(const Json& code) {
  constexpr int64_t kBool = 12;
  constexpr int64_t kBFloat16 = 13;
  constexpr int64_t kUInt16 = 28;
  const auto number = code.get<int64_t>();
  if (number == kUInt16) return DType::UInt16;
  require(number >= 1 && number <= kBFloat16, "torch.export's element type number {} is not supported", number);
  return number == kBFloat16 ? DType::BFloat16 : number == kBool ? DType::Bool : dtype_from_code(number - 1);
}

bool is_strided(const Json& meta) {
  constexpr int64_t kStrided = 7;
  return meta.at("layout").get<int64_t>() == kStrided;
}

Ints fixed_sizes(const Json& sizes) {
  Ints numbers;
  for (const Json& size : sizes) numbers.push_back(size.at("as_int"));
  return numbers;
}

std::string name_in(const Json& argument) {
  const auto [tag, content] = chosen(argument);
  return content.is_object() ? content.value(tag == "as_tensor" ? "name" : "as_name", "") : "";
}

Data run_graph(Machine& machine, const Json& graph, const Data& inputs, int depth) {
  return GraphRun(machine, graph, depth).run(inputs);
}

}  // namespace netgraft::torch
