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

/// A Keras model whose Lambda layer's bytecode is a file of its own, so that mutations reach past its encoding.
Path with_bytecode(const ZipArchive& archive, const Path& folder) {
  constexpr std::string_view kPlace = "BYTECODE";
  const Bytes bytecode = archive.entry("bytecode").read();
  std::string escaped;
  for (const char byte : bytecode.view) escaped += fmt::format("\\u{:04x}", static_cast<uint8_t>(byte));
  std::string config(archive.entry("config.json").read().view);
  if (config.contains(kPlace)) config.replace(config.find(kPlace), kPlace.size(), escaped);
  write_file(folder / "config.json", config);
  write_file(folder / "model.weights.h5", archive.entry("model.weights.h5").read().view);
  return folder;
}

Path unpacked(std::string_view content, const Path& folder) {
  constexpr std::array kMainFiles{"model.onnx",         "model.pb",      "saved_model.pb",
                                  "model.prototxt",     "model.pdmodel", "model.json",
                                  "folder/config.json", "model.tflite",  "tfjs/model.json"};
  const ZipArchive archive(FileRange::of(std::string(content)));
  if (archive.has("bytecode")) return with_bytecode(archive, folder);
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
