#include "backend/format.hpp"

#include "formats/caffe/read/caffe.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

using enum Option::Takes;

Recognition probe(const Path& path) {
  if (!is_regular_file(path)) return {};
  if (caffe::recognizes(path)) return {.is_mine = true};
  if (!FileRange::open(path).read().view.substr(0, 4096).contains("base_lr")) return {};
  return {.obstacle = "this is a Caffe solver; name the net's prototxt, usually deploy.prototxt"};
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  return translated_source(
      caffe::read(request), request,
      {.operators = caffe::operators, .is_specialised = false, .runs_at_any_size = true, .has_only_float32 = true});
}

}  // namespace

Format caffe_format() {
  const OptionRows options{
      {"--weights", One, "FILE",
       "The caffemodel, unless it is named like the prototxt or is the one beside it that fits"},
      {"--random-weights", Nothing, "", "Make up missing weights, for benchmarking"},
  };
  return {.frontend = Frontend{.name = "caffe",
                               .title = "Caffe",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = caffe::operators,
                               .worker = "run_caffe"}};
}

}  // namespace netgraft
