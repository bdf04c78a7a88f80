#include "backend/format.hpp"

#include "formats/keras/read/keras.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

using enum Option::Takes;

Recognition probe(const Path& path) {
  if (!exists(path)) return {};
  if (keras::recognizes(path)) return {.is_mine = true};
  if (is_directory(path) || !FileRange::open(path).read().view.starts_with("\x89HDF")) return {};
  return {.obstacle = "this is an HDF5 file that is cut short or was copied as text"};
}

std::string_view advice(const std::vector<UnsupportedOperator>& /*missing*/) { return keras::kHowToExport; }

std::unique_ptr<Source> open(const ReadRequest& request) { return keras::source_of(keras::read(request), request); }

}  // namespace

std::unique_ptr<Source> keras::source_of(Model model, const ReadRequest& request) {
  return translated_source(std::move(model), request,
                           {.operators = operators, .advice = advice, .is_specialised = false});
}

Format keras_format() {
  const OptionRows options{
      {"--weights", One, "FILE", "The weights for a model's JSON, unless they are the one file beside it that fits"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "keras",
                               .title = "Keras",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = keras::operators,
                               .worker = "run_keras"}};
}

}  // namespace netgraft
