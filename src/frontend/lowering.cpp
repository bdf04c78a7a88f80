#include "frontend/lowering.hpp"

#include <algorithm>

#include "builder/complex.hpp"
#include "builder/watcher.hpp"
#include "frontend/skeleton.hpp"
#include "frontend/user_operators.hpp"
#include "ir/edit.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

constexpr int kMachineLearningOpset = 2;

}  // namespace

void refuse_unsupported(std::vector<UnsupportedOperator> operators) {
  std::string message =
      fmt::format("{} not supported:", operators.size() == 1 ? std::string("1 operator is")
                                                             : fmt::format("{} operators are", operators.size()));
  for (const auto& [op, count, example, skeleton, obstacle] : operators) {
    std::string line = fmt::format("{} ({} node{}, such as '{}')", op, count, count == 1 ? "" : "s", example);
    if (!obstacle.empty()) line += ": " + obstacle;
    // Whole lines of this message get pasted into files, so a name must not start one.
    std::ranges::replace(line, '\n', ' ');
    message += "\n    " + line;
  }
  message +=
      "\n  To convert the rest of the model, cut them off with --inputs or --outputs; a new input takes its shape as "
      "--inputs NAME:[...]:TYPE. To leave them to a runtime's "
      "plugins, add --keep-unsupported.\n  To translate them yourself, complete this in a file and pass that as "
      "--op-library:";
  constexpr size_t kMostSkeletons = 5;
  for (size_t i = 0; i < std::min(operators.size(), kMostSkeletons); ++i) message += "\n\n" + operators[i].skeleton;
  throw UnsupportedOperators(message, std::move(operators));
}

OperatorTable::OperatorTable(std::initializer_list<std::span<const Translator>> families,
                             bool (*is_inert)(std::string_view))
    : is_inert_(is_inert) {
  for (const auto family : families) {
    for (const Translator& translator : family) {
      ensure(translators_.emplace(translator.op, &translator).second, "an operator has two translators");
    }
  }
}

const Translator* OperatorTable::find(std::string_view op) const {
  const auto found = translators_.find(op);
  return found == translators_.end() ? nullptr : found->second;
}

const Translator* OperatorTable::translator_for(const Node& node) const {
  if (node.attributes.has(kObstacleAttribute)) return nullptr;
  return find(node.attributes.text(kTranslatorAttribute, node.op));
}

Strings OperatorTable::names() const {
  Strings names;
  for (const auto& [op, translator] : translators_) names.emplace_back(op);
  return names;
}

std::vector<UnsupportedOperator> find_unsupported(const Graph& source, const OperatorTable& table,
                                                  const UserOperators* user) {
  std::vector<UnsupportedOperator> found;
  std::unordered_map<std::string, std::vector<const Node*>> nodes;
  for (const Node* node : source.all_nodes()) {
    if (table.translator_for(*node) != nullptr || (user != nullptr && user->defines(*node))) continue;
    nodes[node->op].push_back(node);
    auto entry = std::ranges::find(found, node->op, &UnsupportedOperator::op);
    if (entry == found.end())
      entry = found.insert(
          entry, {.op = node->op, .example = node->name, .obstacle = node->attributes.text(kObstacleAttribute, "")});
    ++entry->count;
  }
  for (UnsupportedOperator& entry : found) entry.skeleton = skeleton_for(nodes[entry.op], table);
  std::ranges::stable_sort(found, std::greater(), &UnsupportedOperator::count);
  return found;
}

Value* Lowering::lowered(const Value* source_value) const {
  const auto found = lowered_.find(source_value);
  ensure(found != lowered_.end() && found->second != nullptr, "a source value is used before it is lowered");
  return found->second;
}

Values Lowering::translate(const Node& node, Context& context) {
  if (user_ != nullptr && user_->defines(node)) return user_->translate(node, context.inputs(), context, &table_);
  const Translator* translator = table_.translator_for(node);
  if (translator == nullptr) {
    require(user_ != nullptr && user_->keep_unsupported, "this operator is not supported");
    return user_->keep(node, context.inputs(), context);
  }
  if (node.attributes.has(kTranslatorAttribute)) return translate_code(*translator, node, context);
  Values results = translator->translate(context).values;
  for (const Attribute& attribute : node.attributes) {
    if (context.was_read(attribute.name) || table_.is_inert(attribute.name)) continue;
    fail("attribute {} = {} is not supported", attribute.name, to_string(attribute.value));
  }
  return results;
}

/// For a node that holds code of the user's. Only following that shows whether it is supported.
Values Lowering::translate_code(const Translator& translator, const Node& node, Context& context) {
  try {
    return translator.translate(context).values;
  } catch (const Error& error) {
    if (user_ != nullptr && user_->keep_unsupported) return user_->keep(node, context.inputs(), context);
    const Node* const example = &node;
    fail("{}\n  To translate it yourself, complete this in a file and pass that as --op-library:\n\n{}", error.what(),
         skeleton_for(std::span(&example, 1), table_));
  }
}

void Lowering::lower_node(const Node& node, Builder& into) {
  Values inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input != nullptr ? lowered(input) : nullptr);
  Context context(into, node, std::move(inputs), *this, target_opset_);
  context.origin = std::make_shared<const Origin>(node.name, node.qualified_op());
  Values results;
  try {
    results = translate(node, context);
  } catch (const Error& error) {
    fail("{}{}", error.what(), user_ != nullptr ? user_->advice_on(context.inputs()) : "");
  }
  if (LoweringWatcher* watcher = lowering_watcher())
    watcher->after_translation(context.origin, context.inputs(), results);
  for (const Value* output : node.outputs()) {
    Value* result = output->index() < results.size() ? results[output->index()] : nullptr;
    require(result != nullptr || !output->is_used(), "its output {} is not supported", output->index());
    lowered_[output] = result;
    if (result != nullptr && result->name.empty()) result->name = output->name;
  }
}

Values Lowering::lower_body(const Graph& source, const Values& arguments, Builder& into) {
  require(arguments.size() == source.inputs().size(), "a body takes {} values, but gets {}", source.inputs().size(),
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) lowered_[source.inputs()[i]] = arguments[i];
  for (const Value* constant : source.constants()) {
    lowered_[constant] = into.graph().add_constant(constant->constant.value(), constant->name);
  }
  for (const Node* node = source.first(); node != nullptr; node = node->next()) {
    in_context([&] { return node->describe(); }, [&] { lower_node(*node, into); });
    if (source.parent() == nullptr && progress_ != nullptr) progress_->advance();
  }
  Values results;
  for (const Value* output : source.outputs()) results.push_back(lowered(output));
  return results;
}

Model lower(const Graph& source, const OperatorTable& table, int target_opset, UserOperators* user) {
  if (user == nullptr || !user->keep_unsupported) {
    if (auto unsupported = find_unsupported(source, table, user); !unsupported.empty())
      refuse_unsupported(std::move(unsupported));
  }
  Progress progress("Translating", source.node_count());
  Model model;
  model.opsets.set("", kLoweringOpset);
  Graph& graph = *model.graph;
  graph.name = source.name;
  for (const Value* input : source.inputs()) graph.add_input(input->name, input->type);
  Builder builder(graph, kLoweringOpset);
  const Values results = Lowering(table, target_opset, progress, user).lower_body(source, graph.inputs(), builder);
  for (size_t i = 0; i < results.size(); ++i) graph.add_output(results[i], {.name = source.output_info(i).name});
  erase_dead_code(graph);
  split_complex_values(graph);
  if (user != nullptr) user->import_domains(model);
  if (model.opsets.version("ai.onnx.ml") == 0 && std::ranges::contains(graph.all_nodes(), "ai.onnx.ml", &Node::domain))
    model.opsets.set("ai.onnx.ml", kMachineLearningOpset);
  return model;
}

}  // namespace netgraft
