#include "model_archive.hpp"

#include <array>

#include "driver/pipeline.hpp"
#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/process.hpp"
#include "support/zip.hpp"

namespace netgraft::fuzz {
namespace {

Path unpacked(std::string_view content, const Path& folder) {
  constexpr std::array kMainFiles{"model.onnx",     "model.pb",      "saved_model.pb",
                                  "model.prototxt", "model.pdmodel", "model.json"};
  const ZipArchive archive(FileRange::of(std::string(content)));
  for (const char* main_file : kMainFiles) {
    if (!archive.has(main_file)) continue;
    for (const std::string& name : archive.names()) write_file(folder / name, archive.entry(name).read().view);
    return folder / main_file;
  }
  write_file(folder / "model", content);
  return folder / "model";
}

}  // namespace

void convert_archive(std::string_view archive) {
  const ScratchFolder scratch(std::filesystem::temp_directory_path());
  try {
    const Model model = Pipeline{.source = {.path = unpacked(archive, scratch.path())}}.run().model;
    write_onnx(model, scratch.path() / "result.onnx", {});
  } catch (const Error&) {
    return;
  }
}

}  // namespace netgraft::fuzz
