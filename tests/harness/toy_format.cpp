// A whole format in one file, which docs/adding-a-format.md walks through. A toy model is a text file: "toy" and the
// length of a vector, then the steps that are applied to it, one to a line: "relu", "negate", or "scale" and a factor.
#include <sstream>

#include "cli/program.hpp"
#include "driver/registry.hpp"
#include "platform/file_range.hpp"
#include "platform/output_file.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

Outputs scale(Context& c) { return c.mul(c.input(0), c.scalar_like(c.input(0), c.real_attr("factor"))); }

const OperatorTable& toy_operators() {
  static constexpr Translator kSteps[] = {{"relu", direct<"Relu">}, {"negate", direct<"Neg">}, {"scale", scale}};
  static const OperatorTable table({kSteps}, [](std::string_view /*attribute*/) { return false; });
  return table;
}

Recognition probe_toy(const Path& path) {
  return {.is_mine = is_regular_file(path) && FileRange::open(path).read().view.starts_with("toy ")};
}

std::unique_ptr<Source> open_toy(const ReadRequest& request) {
  std::istringstream text{std::string(FileRange::open(request.path).read().view)};
  std::string word;
  int64_t length = 0;
  require(text >> word >> length && length > 0, "its first line must give a length, as in 'toy 4'");
  Model model;
  Value* value = model.graph->add_input("x", {DType::Float32, Shape{length}});
  while (text >> word && word != "#") {
    Node* step = model.graph->add_node(word, {value});
    step->domain = "toy";
    step->name = fmt::format("step{}", model.graph->node_count());
    if (word == "scale") {
      double factor = 0;
      require(!(text >> factor).fail(), "{} has no factor", step->describe());
      step->attributes.set({"factor", factor});
    }
    value = step->output();
    value->name = step->name;
  }
  model.graph->add_output(value, {.name = "y"});
  return translated_source(std::move(model), request, {.operators = toy_operators});
}

/// Nothing if no step does what the node does.
std::optional<std::string> step_for(const Node& node) {
  const Value* before = node.previous() != nullptr ? node.previous()->output() : node.graph().inputs().front();
  if (node.input(0) != before || node.output()->type != before->type) return std::nullopt;
  if (node.is("Relu")) return "relu";
  if (node.is("Neg")) return "negate";
  if (!node.is("Mul") || !node.input(1)->constant) return std::nullopt;
  return node.input(1)->constant->uniform_value().transform([](double x) { return fmt::format("scale {}", x); });
}

class ToyWriter final : public TargetWriter {
 public:
  explicit ToyWriter(const OptionValues& options) : comment_(options.last("--toy-comment")) {}

  Refusals legalize(Model& model) override {
    const Graph& graph = *model.graph;
    const bool is_chain = graph.inputs().size() == 1 && graph.outputs().size() == 1 && graph.last() != nullptr;
    const Type type = is_chain ? graph.inputs()[0]->type : Type();
    if (type.dtype != DType::Float32 || type.fixed_shape().value_or(Ints()).size() != 1) {
      return {{.place = "the model", .reason = "it must map one float32 vector of fixed length to another"}};
    }
    Refusals refusals;
    for (const Node* node : graph.nodes()) {
      if (!step_for(*node)) refusals.push_back({.place = node->describe(), .reason = "it is no step of a chain"});
    }
    return refusals;
  }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    std::string text = fmt::format("toy {}\n", model.graph->inputs()[0]->dim(0));
    for (const Node* node : model.graph->nodes()) text += step_for(*node).value() + "\n";
    if (comment_) text += fmt::format("# {}\n", *comment_);
    write_file(output, text);
    return text.size();
  }

  Summary summary(const Model& model) const override { return summary_of(model, "toy"); }

 private:
  std::optional<std::string> comment_;
};

Format toy_format() {
  const Frontend frontend{
      .name = "toy", .title = "Toy", .probe = probe_toy, .open = open_toy, .operators = toy_operators};
  const Target target{.name = "toy",
                      .title = "Toy",
                      .extensions = {".toy"},
                      .options = {{"--toy-comment", Option::Takes::One, "TEXT", "A comment for the end of the file"}},
                      .open = [](const OptionValues& options) -> std::unique_ptr<TargetWriter> {
                        return std::make_unique<ToyWriter>(options);
                      },
                      .operators = [] { return Strings{"Mul", "Neg", "Relu"}; },
                      .has_own_operators = true};
  return {.frontend = frontend, .targets = {target}};
}

}  // namespace
}  // namespace netgraft

int main(int argc, char** argv) {
  netgraft::register_format(netgraft::toy_format());
  netgraft::cli::run_program(argc, argv);
}
