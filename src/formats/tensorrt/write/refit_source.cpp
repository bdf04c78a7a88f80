#include "formats/tensorrt/write/refit_source.hpp"

#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "support/file_record.hpp"

namespace netgraft::tensorrt {
namespace {

/// It tells a later run that the file is still ours.
Path record_name(const Path& engine) { return fmt::format(".{}.files", refit_source_of(engine).filename().string()); }

}  // namespace

Path refit_source_of(const Path& engine) { return engine.string() + ".onnx"; }

void plan_refit_source(const Path& engine) {
  require(!Destination(engine).is_stream, "{} is a device or a pipe, and a refittable engine has its weights beside it",
          engine.string());
  own_recorded_files(engine.parent_path(), record_name(engine));
  plan_output({refit_source_of(engine), "the weights that refit the engine"});
  plan_output({engine.parent_path() / record_name(engine), "the list of the result's files"});
}

void write_refit_source(const Model& model, const Path& engine) {
  const Path file = refit_source_of(engine);
  write_onnx(model, file);
  const Path staged = preview_of(file);
  const RecordedFile recorded{file.filename(), file_size(staged), checksum_of_file(staged)};
  write_file(engine.parent_path() / record_name(engine), with_file_record("", record_name(engine), {recorded}));
}

}  // namespace netgraft::tensorrt
