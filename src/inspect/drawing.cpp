#include "inspect/drawing.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <deque>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "drawing_assets.hpp"
#include "inspect/json.hpp"
#include "inspect/listing.hpp"
#include "inspect/statistics.hpp"
#include "ir/sources.hpp"
#include "onnx/extras.hpp"
#include "support/text.hpp"
#include "surgery/weights.hpp"

namespace netgraft {
namespace {

std::unordered_set<const Node*> nodes_near(const Node& centre) {
  constexpr size_t kMostNodes = 24;
  std::unordered_set<const Node*> found{&centre};
  std::deque<const Node*> waiting{&centre};
  const auto visit = [&](const Node* node) {
    if (node == nullptr || node->is_return() || &node->graph() != &centre.graph()) return;
    if (found.size() < kMostNodes && found.insert(node).second) waiting.push_back(node);
  };
  for (; !waiting.empty(); waiting.pop_front()) {
    for (const Value* x : operands_of(*waiting.front())) visit(x->producer());
    for (const Value* y : waiting.front()->outputs()) {
      for (const Use& use : y->uses()) visit(use.user);
    }
  }
  return found;
}

/// Boxes, and the tensors between them. A box names a tensor by its place in the list.
class Sketch {
 public:
  Sketch(const Model& model, const DrawingOptions& options) : options_(options) {
    const Graph& graph = *model.graph;
    if (options.source != nullptr) {
      for (const Node* node : options.source->graph->nodes()) sources_.emplace(node->name, node);
    }
    for (size_t i = 0; i < options.marks.size(); ++i) marks_.emplace(options.marks[i].place, i);
    const auto near = options.centre != nullptr ? nodes_near(*options.centre) : std::unordered_set<const Node*>();
    const Reals work = options.counts_work ? estimate_work_by_node(model) : Reals(graph.node_count());
    size_t index = 0;
    for (const Node* node = graph.first(); node != nullptr; node = node->next(), ++index) {
      if (near.empty() || near.contains(node)) add_node(*node, work[index]);
    }
    for (const Value* x : graph.inputs()) {
      if (!has_initializer(*x) && (near.empty() || numbers_.contains(x)))
        add_end("input", stated(*x).name, "outputs", x);
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value* y = graph.outputs()[i];
      if (near.empty() || numbers_.contains(y)) add_end("output", stated_output(graph, i).name, "inputs", y);
    }
  }

  Json json() const {
    constexpr std::array kKinds{"refused", "rewritten", "slow", "differs"};
    Json marks = Json::array();
    for (const auto& [place, kind, reason] : options_.marks)
      marks.push_back({{"place", place}, {"kind", kKinds.at(std::to_underlying(kind))}, {"reason", reason}});
    return {{"title", options_.title}, {"facts", options_.facts}, {"is_excerpt", options_.centre != nullptr},
            {"marks", marks},          {"tensors", tensors_},     {"boxes", boxes_}};
  }

 private:
  size_t number_of(const Value* x) {
    const auto [found, is_new] = numbers_.try_emplace(x, tensors_.size());
    if (!is_new) return found->second;
    const bool is_stored = x->constant || has_initializer(*x) || (x->producer() == nullptr && !x->is_input());
    const Type type = is_stored && x->producer() == nullptr ? stored_type(*x) : stated(*x).type;
    Json& tensor = tensors_.emplace_back(Json{{"name", x->name}, {"type", type.is_known() ? type.to_string() : ""}});
    if (is_stored) tensor["parameters"] = element_count(type.fixed_shape().value_or(Ints{0}));
    constexpr int64_t kMostShown = 8;
    if (x->constant && x->constant->count() <= kMostShown) tensor["values"] = values_text(*x->constant);
    return found->second;
  }

  void add_end(const char* role, const std::string& name, const char* side, const Value* tensor) {
    Json& box = boxes_.emplace_back(Json{{"op", role}, {"name", name}, {"role", role}});
    box[side] = {number_of(tensor)};
  }

  void add_node(const Node& node, double work) {
    const bool continues = node.origin && last_origin_ != nullptr && last_origin_->name == node.origin->name &&
                           last_origin_->op == node.origin->op;
    last_origin_ = node.origin.get();
    if (!continues) {
      boxes_.push_back({{"op", node.origin ? node.origin->op : node.qualified_op()},
                        {"name", node.origin ? node.origin->name : node.name},
                        {"work", 0.0}});
    }
    Json& box = boxes_.back();
    box["work"] = box["work"].get<double>() + work;
    if (node.origin) box["onnx"].push_back(node.qualified_op());
    for (const Value* x : operands_of(node)) box["inputs"].push_back(number_of(x));
    for (const Value* y : node.outputs()) {
      if (!y->omitted) box["outputs"].push_back(number_of(y));
    }
    const auto source = node.origin ? sources_.find(node.origin->name) : sources_.end();
    const bool has_own = source != sources_.end() && !source->second->attributes.empty();
    for (const Attribute& attribute : has_own ? source->second->attributes : node.attributes)
      box["attributes"][attribute.name] = to_string(attribute.value);
    add_marks(node, box);
    for (const Region& region : node.regions()) {
      std::map<std::string, int> counts;
      for (const Node* inner : region.graph->all_nodes()) {
        ++counts[inner->qualified_op()];
        add_marks(*inner, box);
        box["inside"].push_back(inner->origin ? inner->origin->name : inner->name);
        box["inside"].push_back(inner->origin ? inner->origin->op : inner->qualified_op());
        for (const Value* y : inner->outputs()) box["inside"].push_back(y->name);
      }
      Strings parts;
      for (const auto& [op, count] : counts) parts.push_back(fmt::format("{} {}", count, op));
      box["attributes"][region.name] = fmt::to_string(fmt::join(parts, ", "));
    }
  }

  void add_marks(const Node& node, Json& box) const {
    if (marks_.empty()) return;
    const auto [first, last] = marks_.equal_range(node.describe());
    for (auto mark = first; mark != last; ++mark) box["marks"].push_back(mark->second);
  }

  const DrawingOptions& options_;
  std::unordered_map<std::string, const Node*> sources_;
  std::unordered_multimap<std::string, size_t> marks_;
  std::unordered_map<const Value*, size_t> numbers_;
  const Origin* last_origin_ = nullptr;
  Json tensors_ = Json::array();
  Json boxes_ = Json::array();
};

}  // namespace

std::string page_head(std::string_view title) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{}</title>
)",
                     title);
}

std::string drawing_of(const Model& model, const DrawingOptions& options) {
  // With no "<" in it, the data can't end its element. The script sets only text from it.
  const std::string data = absl::StrReplaceAll(
      Sketch(model, options).json().dump(-1, ' ', true, Json::error_handler_t::replace), {{"<", "\\u003c"}});
  return fmt::format(
      "<style>\n{}</style>\n<div id=\"drawing\" class=\"{}\"><noscript>The drawing needs JavaScript.</noscript></div>\n"
      "<script type=\"application/json\" id=\"graph\">{}</script>\n<script>\n{}</script>\n",
      kDrawingStyle, options.centre != nullptr ? "inset" : "whole", data, kDrawingScript);
}

}  // namespace netgraft
