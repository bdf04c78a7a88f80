// The JSON programs of Paddle 3.
#include <algorithm>
#include <array>
#include <limits>

#include "formats/paddle/read/operators.hpp"
#include "formats/paddle/read/program.hpp"
#include "platform/error.hpp"
#include "support/model_json.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

using Json = ModelJson;

const std::string& text_of(const Json& item) { return item.get_ref<const std::string&>(); }
const Json::array_t& items_of(const Json& list) { return list.get_ref<const Json::array_t&>(); }
const std::string& kind_of(const Json& item) { return text_of(item.at("#")); }

/// The file numbers the dialects. A custom operator gets the name that it has in a ProgramDesc.
std::string operator_name(const std::string& stored) {
  constexpr auto kDialects = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"0.", "builtin."}, {"1.", kPirPrefix}, {"2.", "cf."}, {"3.", ""}, {"4.", "dist_op."}});
  for (const auto& [number, name] : kDialects) {
    if (stored.starts_with(number)) return std::string(name) + stored.substr(number.size());
  }
  return stored;
}

DType element_type(const Json& type) {
  const auto* found = std::ranges::find(kPirTypes, kind_of(type), &std::pair<std::string_view, DType>::first);
  return found == kPirTypes.end() ? DType::Undefined : found->second;
}

Type pir_type(const Json& type) {
  if (!type.contains("D")) return {};
  const Json& data = type.at("D");
  if (kind_of(type) == "0.t_dtensor") return {element_type(data.at(0)), shape_from(data.at(1).get<Ints>())};
  if (kind_of(type).ends_with("tensor_array")) return {element_type(data.at(0)), std::nullopt, Type::Kind::Sequence};
  return {};
}

/// A bool, number or string, bare or under a tag.
AttributeValue scalar_of(const Json& item) {
  if (item.contains("VD")) {
    const std::string& word = text_of(item.at("VD"));
    if (word == "NaN") return std::numeric_limits<double>::quiet_NaN();
    return (word == "-INF" ? -1 : 1) * std::numeric_limits<double>::infinity();
  }
  const Json& data = item.is_object() ? item.at("D") : item;
  if (data.is_string()) return text_of(data);
  if (data.is_boolean()) return static_cast<int64_t>(data.get<bool>());
  const bool is_real = data.is_number_float() || (item.is_object() && kind_of(item).starts_with("0.a_f"));
  return is_real ? AttributeValue(data.get<double>()) : data.get<int64_t>();
}

AttributeValue list_of(const Json::array_t& items) {
  Ints integers;
  Reals reals;
  Strings strings;
  for (const Json& item : items) {
    AttributeValue value = scalar_of(item);
    if (auto* text = std::get_if<std::string>(&value)) {
      strings.push_back(std::move(*text));
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      integers.push_back(*integer);
      reals.push_back(static_cast<double>(*integer));
    } else {
      reals.push_back(std::get<double>(value));
    }
  }
  require(strings.empty() || reals.empty(), "a list holds both numbers and text");
  if (!strings.empty()) return strings;
  return integers.size() == reals.size() ? AttributeValue(integers) : AttributeValue(reals);
}

AttributeValue pir_value(const Json& attribute) {
  if (!attribute.contains("D") || !attribute.at("D").is_array()) return scalar_of(attribute);
  const Json& data = attribute.at("D");
  if (kind_of(attribute) != "1.a_scalar") return list_of(items_of(data));
  require(data.size() == 2, "complex numbers are not supported");
  return scalar_of(data.at(1));
}

bool is_persistable(const Json& op) {
  return op.contains("OA") && std::ranges::any_of(items_of(op.at("OA")), [](const Json& attribute) {
           return attribute.at("N") == "persistable" && attribute.at("AT").at("D").at(0).at("D") == true;
         });
}

/// The operand that an operator overwrites with its first result, so that later readers of either see the same.
std::optional<size_t> overwritten_operand(std::string_view op) {
  // These write to other results, in training only, or to nothing.
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"batch_norm_", "dequantize_linear_", "quantize_linear_", "rnn_", "share_data_", "sync_batch_norm_"});
  if (!op.starts_with(kPirPrefix)) return std::nullopt;
  op.remove_prefix(kPirPrefix.size());
  if (op == "assign_out_" || op == "where_") return 1;
  if (op == "array_pop" || (op.ends_with('_') && !std::ranges::contains(kHarmless, op))) return 0;
  return std::nullopt;
}

class PirReader {
 public:
  Program run(const Json& root) {
    const Json& program = root.at("program");
    read_block(program.at("regions").at(0), program_.main, 0);
    for (const auto& [column, output] : fetches_) {
      program_.output_names.push_back(output.first);
      program_.main.results.push_back(output.second);
    }
    return std::move(program_);
  }

 private:
  void read_block(const Json& region, Block& block, int depth) {
    require(depth < kDeepestBlock, "blocks nest more than {} deep", kDeepestBlock);
    const Json& blocks = region.at("blocks");
    if (blocks.empty()) return;
    require(blocks.size() == 1, "a region has {} blocks", blocks.size());
    for (const Json& argument : items_of(blocks.at(0).at("args"))) {
      const auto id = argument.at("#").get<int64_t>();
      block.arguments.push_back(define(id, fmt::format("argument{}", id), argument.at("TT")));
    }
    for (const Json& op : items_of(blocks.at(0).at("ops"))) {
      in_context([&] { return "operator " + operator_name(kind_of(op)); }, [&] { read_operator(op, block, depth); });
    }
  }

  std::string define(int64_t id, std::string name, const Json& type) {
    program_.types[name] = pir_type(type);
    return variables_[id] = std::move(name);
  }

  std::string define(const Json& result, std::string name) {
    return define(result.at("%").get<int64_t>(), std::move(name), result.at("TT"));
  }

  std::string variable_of(const Json& operand) const {
    const auto id = operand.at("%").get<int64_t>();
    require(id == 0 || variables_.contains(id), "value {} is used before it is defined", id);
    return id == 0 ? "" : variables_.at(id);
  }

  void read_operator(const Json& op, Block& block, int depth) {
    if (kind_of(op) == "p") {
      const std::string name = define(op.at("O"), text_of(op.at("A").at(3)));
      if (!op.contains("OA") || op.at("OA").at(0) != 0) program_.parameters.insert(name);
      return;
    }
    Statement statement{.op = operator_name(kind_of(op))};
    for (const Json& operand : items_of(op.at("I"))) statement.operands.push_back(variable_of(operand));
    for (const Json& attribute : items_of(op.at("A"))) {
      const std::string& name = text_of(attribute.at("N"));
      if (!is_bookkeeping(name)) statement.attributes.set({name, pir_value(attribute.at("AT"))});
    }
    if (read_interface(op, statement, block)) return;
    // The fifth is the state of dropout, which is for training and may not have been saved.
    if (statement.op == "pd_op.rnn" && statement.operands.size() == 5) statement.operands.pop_back();

    const bool is_control_flow = statement.op == "pd_op.if" || statement.op == "pd_op.while";
    const size_t block_count = !is_control_flow ? 0 : statement.op == "pd_op.if" ? 2 : 1;
    for (size_t i = 0; i < block_count; ++i) {
      read_block(op.at("regions").at(i), statement.blocks.emplace_back(), depth + 1);
    }
    const auto overwritten = overwritten_operand(statement.op);
    if (overwritten && statement.op.ends_with('_') && find_operator(statement.op) == nullptr &&
        find_operator(std::string_view(statement.op).substr(0, statement.op.size() - 1)) != nullptr) {
      statement.op.pop_back();
    }
    add_with_results(std::move(statement), items_of(op.at("O")), overwritten, block);
  }

  /// Returns whether the operator only declares an input or output.
  bool read_interface(const Json& op, const Statement& statement, Block& block) {
    const Attributes& attributes = statement.attributes;
    if (statement.op == "pd_op.data" || statement.op == "pd_op.feed") {
      const std::string name = define(op.at("O").at(0), attributes.text("name"));
      if (statement.op == "pd_op.data" && is_persistable(op)) {
        program_.parameters.insert(name);
      } else if (!std::ranges::contains(program_.main.arguments, name)) {
        program_.main.arguments.push_back(name);
      }
    } else if (statement.op == "pd_op.fetch") {
      require(statement.operands.size() == 1 && !statement.operands[0].empty(), "it should have one operand");
      fetches_.emplace(attributes.integer("col"), std::pair(attributes.text("name"), statement.operands[0]));
    } else if (statement.op == "cf.yield" && &block != &program_.main) {
      block.results = statement.operands;
    } else {
      return statement.op == "builtin.shadow_output";
    }
    return true;
  }

  /// A list among the results becomes one result for each tensor. An operator that netgraft doesn't know gets the
  /// tensors of its lists as operands too, as it does in a ProgramDesc.
  void add_with_results(Statement statement, const Json::array_t& results, std::optional<size_t> overwritten,
                        Block& block) {
    const std::string stem = statement.op.substr(statement.op.rfind('.') + 1);
    std::vector<std::string> new_lists;
    for (const Json& result : results) {
      const auto id = result.at("%").get<int64_t>();
      const std::string name = fmt::format("{}_{}", stem, id);
      if (statement.name.empty()) statement.name = name;
      if (overwritten && statement.results.empty()) {
        require(*overwritten < statement.operands.size(), "operand {} is missing", *overwritten);
        statement.results.push_back(variables_[id] = statement.operands[*overwritten]);
      } else if (statement.op == "builtin.combine") {
        lists_[statement.results.emplace_back(define(result, name))] = statement.operands;
      } else if (kind_of(result.at("TT")) == "0.t_vec") {
        Strings& list = lists_[new_lists.emplace_back(define(result, name))];
        for (const Json& type : items_of(result.at("TT").at("D"))) {
          program_.types[list.emplace_back(fmt::format("{}.{}", name, list.size()))] = pir_type(type);
          statement.results.push_back(list.back());
        }
      } else {
        statement.results.push_back(define(result, name));
      }
    }
    if (find_operator(statement.op) == nullptr) statement.operands = flattened(statement.operands);
    block.statements.push_back(std::move(statement));
    for (const std::string& name : new_lists) program_.combine(block, lists_[name], name);
  }

  Strings flattened(const Strings& operands) const {
    Strings flat;
    for (const std::string& name : operands) {
      std::ranges::copy(lists_.contains(name) ? lists_.at(name) : Strings{name}, std::back_inserter(flat));
    }
    return flat;
  }

  Program program_;
  std::unordered_map<int64_t, std::string> variables_;
  std::unordered_map<std::string, Strings> lists_;
  /// By column: the output's name, and its variable.
  std::multimap<int64_t, std::pair<std::string, std::string>> fetches_;
};

}  // namespace

bool is_pir(std::string_view content) {
  constexpr size_t kHead = 256;
  const std::string_view head = trimmed(content.substr(0, kHead));
  return head.starts_with('{') && ((head.contains("\"base_code\"") && head.contains("\"pir\"")) ||
                                   (head.contains("\"program\"") && head.contains("\"regions\"")));
}

Program parse_pir(std::string_view content) {
  constexpr std::string_view kFault = "it is not a whole Paddle program";
  constexpr int kLevelsInBlock = 8;
  const Json json =
      in_context([&] { return kFault; }, [&] { return parse_model_json(content, kLevelsInBlock * kDeepestBlock); });
  return reading_json(kFault, [&] { return PirReader().run(json); });
}

}  // namespace netgraft::paddle
