#include "sources/interface_edits.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "passes/opset.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

void add_renames(NamePairs& renames, std::string_view side, const Strings& old_names, const Strings& new_names) {
  require(new_names.empty() || new_names.size() == old_names.size(), "there are {} new names for the {} {} {}",
          new_names.size(), old_names.size(), side, quoted_list(old_names));
  for (const auto& [old_name, new_name] : std::views::zip(old_names, new_names)) {
    if (old_name != new_name) renames.emplace_back(old_name, new_name);
  }
}

}  // namespace

void set_batch_and_image_size(Graph& graph, const InterfaceEdits& edits,
                              const std::function<std::optional<ImageLayout>(const Value&)>& layout_of) {
  if (edits.batch_size) set_batch_size(graph, *edits.batch_size);
  if (!edits.input_size) return;
  std::vector<std::pair<Value*, ImageLayout>> images;
  for (Value* input : required_inputs(graph)) {
    if (!input->has_rank() || input->rank() != 4) continue;
    const auto layout = layout_of(*input);
    require(layout.has_value(),
            "it is not clear whether the input '{}' of shape {} is NHWC or NCHW; use --input-shapes", input->name,
            to_string(input->shape()));
    images.emplace_back(input, *layout);
  }
  require(!images.empty(), "no input is a batch of images, of rank 4; use --input-shapes");
  for (const auto& [input, layout] : images) {
    std::fill_n(input->type.shape->begin() + (layout == ImageLayout::ChannelsLast ? 1 : 2), 2, *edits.input_size);
  }
}

void apply_renames(Graph& graph, InterfaceEdits& edits) {
  Strings outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(graph.output_info(i).name);
  add_renames(edits.renames, "inputs", names_of(required_inputs(graph)), edits.input_names);
  add_renames(edits.renames, "outputs", outputs, edits.output_names);
  rename_interface(graph, edits.renames);
}

void name_dynamic_dimensions(Graph& graph) {
  const auto batched =
      std::ranges::count_if(graph.inputs(), [](const Value* x) { return x->has_rank() && x->rank() > 0; });
  std::unordered_map<std::string, int> uses;
  for (Value* input : graph.inputs()) {
    if (!input->has_rank()) continue;
    std::string stem(without_port(input->name));
    std::ranges::replace_if(stem, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    if (const int earlier = uses[stem]++; earlier > 0) stem += fmt::format("__{}", earlier);
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      Dim& size = (*input->type.shape)[axis];
      if (!size.is_named())
        size = Dim::named(axis == 0 && batched == 1 ? "batch" : fmt::format("{}_dim{}", stem, axis));
    }
  }
}

UserOperators load_user_operators(const CustomOperators& operators) {
  UserOperators user(operators.libraries, move_to_opset, operators.translators);
  user.keep_unsupported = operators.keep_unsupported;
  return user;
}

Resizing resizing_of(std::vector<Type> stated, std::vector<Type> wanted, const InterfaceEdits& edits) {
  return {.stated = std::move(stated),
          .wanted = std::move(wanted),
          .axis_0_is_batch = edits.batch_size.has_value(),
          .kept = edits.kept_constants};
}

void sign_as_producer(Model& model) {
  model.producer_name = "netgraft";
  model.producer_version = NETGRAFT_VERSION;
}

}  // namespace netgraft
