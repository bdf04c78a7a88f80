#include "formats/huggingface/read/built_source.hpp"

#include "analysis/infer.hpp"
#include "formats/huggingface/read/network.hpp"
#include "formats/huggingface/read/samples.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "sources/graph_source.hpp"

namespace netgraft::huggingface {
namespace {

class BuiltSource final : public GraphSource {
 public:
  BuiltSource(Model model, const ReadRequest& request, const Config& config) : GraphSource(std::move(model), request) {
    for (const Value* input : model_.graph->inputs()) as_built_[input] = {input->name, input->type};
    request.findings->sample_inputs = [this, config](const Graph& interface, size_t set) {
      std::vector<SampledInput> inputs;
      for (const Value* input : interface.inputs()) inputs.push_back({as_built_.at(input).name, input->type});
      return sample_set(inputs, config, set);
    };
  }

  Model lower() override {
    if (is_changed_) {
      forget_shapes(*model_.graph);
      infer_model(model_);
    }
    sign_as_producer(model_);
    return std::move(model_);
  }

 private:
  void apply_edits() override {
    GraphSource::apply_edits();
    erase_dead_code(*model_.graph);
    is_changed_ = !edits_.cut_points().empty() || stated_inputs_ != input_types(*model_.graph);
    if (!edits_.inputs.empty()) request_.findings->sample_inputs = nullptr;
    if (is_changed_ && edits_.inputs.empty()) share_new_sizes();
    name_dynamic_dimensions(*model_.graph);
  }

  /// A size that the user has given for one input holds for all that have that dimension.
  void share_new_sizes() {
    std::map<std::string, Dim> sizes;
    for (const Value* input : model_.graph->inputs()) {
      const auto& [name, built] = as_built_.at(input);
      require(input->dtype() == built.dtype && input->rank() == std::ssize(*built.shape),
              "the input '{}' is {}; --tensor-dtypes gives it another type", name, built.to_string());
      for (const auto& [before, now] : std::views::zip(*built.shape, input->shape())) {
        if (before == now) continue;
        require(!before.is_constant(), "the weights fit only an input '{}' of {}", name, built.to_string());
        const Dim earlier = sizes.try_emplace(before.to_string(), now).first->second;
        require(!earlier.differs_from(now), "the inputs give {} two sizes, {} and {}", before, earlier, now);
      }
    }
    const auto size_of = [&](Dim built) {
      return sizes.contains(built.to_string()) ? sizes.at(built.to_string()) : built;
    };
    sizes.try_emplace((past_length() + sequence_length()).to_string(),
                      size_of(past_length()) + size_of(sequence_length()));
    for (Value* input : model_.graph->inputs()) {
      for (const auto& [before, now] : std::views::zip(*as_built_.at(input).type.shape, *input->type.shape)) {
        if (before == now) now = size_of(before);
      }
    }
  }

  void infer_cut_points(const Values& /*values*/) override {}
  std::optional<ImageLayout> image_layout(const Value& /*input*/) const override { return ImageLayout::ChannelsFirst; }

  std::map<const Value*, SampledInput> as_built_;
  bool is_changed_ = false;
};

}  // namespace

std::unique_ptr<Source> built_source(Model model, const ReadRequest& request, const Config& config) {
  return std::make_unique<BuiltSource>(std::move(model), request, config);
}

}  // namespace netgraft::huggingface
