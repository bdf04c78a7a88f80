#include <ranges>

#include "analysis/infer.hpp"
#include "formats/onnx/onnx.hpp"
#include "onnx/extras.hpp"
#include "onnx/io.hpp"
#include "onnx/sparse.hpp"
#include "sources/graph_source.hpp"
#include "support/wire.hpp"
#include "surgery/shapes.hpp"

namespace netgraft {
namespace {

class OnnxSource final : public GraphSource {
 public:
  using GraphSource::GraphSource;

  Model lower() override {
    UserOperators user = load_user_operators(translation_.operators);
    if (translation_.is_simplified) forget_size_labels(*model_.graph);
    if (stated_inputs_ == input_types(*model_.graph)) {
      infer();
      user.apply_to(model_);
    } else {
      resize(user);
    }
    user.report();
    fill_in_sparse_initializers(*model_.graph);
    return std::move(model_);
  }

 private:
  void apply_edits() override {
    if (request_.options.has("--freeze-weights")) translation_.freezes_weights = true;
    GraphSource::apply_edits();
  }

  void infer_cut_points(const Values& /*values*/) override { infer_model(model_); }
  std::optional<ImageLayout> image_layout(const Value& input) const override { return layout_of_input(input); }

  /// Nothing may rely on what the file merely claims, but where nothing is rewritten it is worth keeping.
  void infer() {
    if (translation_.is_rewritten) return infer_model(model_);
    const StoredTypes stored(*model_.graph);
    infer_model(model_);
    stored.fill_gaps(*model_.graph);
  }

  void resize(UserOperators& user) {
    Graph& graph = *model_.graph;
    const Resizing resizing = resizing_of(stated_inputs_, input_types(graph), edits_);
    // Operator libraries build on shapes, and only the stated ones are known to fit the model.
    if (!translation_.operators.libraries.empty() || !translation_.operators.translators.empty()) {
      if (!edits_.kept_constants.all && resizing.changes_fixed_sizes()) {
        for (const auto& [input, stated] : std::views::zip(graph.inputs(), stated_inputs_))
          input->type.shape = stated.shape;
      } else {
        forget_sizes(graph);
      }
      infer_model(model_);
    }
    user.apply_to(model_);
    resize_onnx(model_, resizing);
  }
};

/// The IR version, and then one of ModelProto's other fields.
bool looks_like_onnx(std::string_view content) {
  const auto version = wire::peek_field(content);
  if (!version || version->number != 1 || version->delimited || version->content.size() != 1) return false;
  const auto next = wire::peek_field(content.substr(version->whole.size()));
  return next && next->number >= 2 && next->number <= 8;
}

Recognition probe(const Path& path) {
  return {.is_mine = exists(path) && !is_directory(path) && looks_like_onnx(FileRange::open(path).read().view)};
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  const OnnxReadOptions options{.external_data_folder = request.options.last("--external-data-dir").value_or(""),
                                .ignore_external_data = request.options.has("--ignore-external-data")};
  return std::make_unique<OnnxSource>(read_onnx(request.path, options), request);
}

std::unique_ptr<Source> adopt(Model model) { return std::make_unique<OnnxSource>(std::move(model), ReadRequest()); }

}  // namespace

Frontend onnx_frontend() {
  using enum Option::Takes;
  const OptionRows options{
      {"--external-data-dir,--load-external-data,--ext", One, "FOLDER",
       "Where external weights are, if not beside the model"},
      {"--ignore-external-data", Nothing, "", "Read the graph without its external weights"},
      {"--freeze-weights", Nothing, "", "Make constants of the weights that the file lists as inputs"},
  };
  return {.name = "onnx", .title = "ONNX", .options = options, .probe = probe, .open = open, .adopt = adopt};
}

}  // namespace netgraft
