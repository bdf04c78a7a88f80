// Tells PyTorch's kinds of file apart.
#include <algorithm>

#include "formats/torch/read/module.hpp"
#include "formats/torch/read/pickle.hpp"
#include "formats/torch/read/torch.hpp"

namespace netgraft::torch {
namespace {

constexpr std::string_view kHowToExport =
    "With the model built in Python and its weights loaded, export it:\n"
    "    program = torch.export.export(model.eval(), (example_input,))\n"
    "    torch.export.save(program, \"model.pt2\")";

/// What torch.save wrote before 1.6 starts with a pickle of a fixed number.
bool is_legacy_checkpoint(std::string_view content) {
  return content.substr(0, 32).contains("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
}
bool is_flatbuffer(std::string_view content) { return content.size() > 8 && content.substr(4, 4) == "PTMF"; }

std::string describe_checkpoint(const Folder& folder) {
  Heap heap;
  Graph scratch;
  Storages storages(folder, heap, scratch);
  storages.skips_content = true;
  const Unpickled content = unpickle(storages, "data");
  if (content.root.is(Kind::Object)) {
    return fmt::format("this is a pickled module ({}), whose code stays in Python and is not in the file",
                       content.root.cell->text);
  }
  return "this is a state_dict or a checkpoint from torch.save, which holds weights but no graph";
}

TrainingMode training_mode_of(const ReadRequest& request) {
  const auto mode = request.options.last("--training-mode");
  if (!mode) return TrainingMode::Undecided;
  return mode == "keep" ? TrainingMode::Keep : TrainingMode::Eval;
}

}  // namespace

bool recognizes(const Path& path) {
  if (std::filesystem::is_directory(path)) return false;
  const FileRange file = FileRange::open(path);
  const Bytes content = file.read();
  if (!ZipArchive::starts_one(content.view)) {
    return is_legacy_checkpoint(content.view) || is_flatbuffer(content.view);
  }
  const ZipArchive archive(file);
  return std::ranges::any_of(
      std::to_array({"data.pkl", "archive_format", "serialized_exported_program.json", "attributes.pkl", "tensors/0"}),
      [&](const char* landmark) { return Folder::holding(archive, landmark).has_value(); });
}

std::unique_ptr<Program> open(const ReadRequest& request) {
  const FileRange file = FileRange::open(request.path);
  const Bytes content = file.read();
  require(!is_legacy_checkpoint(content.view),
          "this is a state_dict or a pickled module in torch.save's old format, which holds no graph. {}",
          kHowToExport);
  require(!is_flatbuffer(content.view),
          "this is a mobile model in the flatbuffer format, which holds no source; save it with torch.jit.save");
  const ZipArchive archive(file);
  if (auto exported = open_exported(archive, request))
    return program_of(std::move(exported), training_mode_of(request));
  const auto folder = Folder::holding(archive, "data.pkl");
  require(
      folder || !Folder::holding(archive, "model.json"),
      "this is TorchScript from PyTorch 1.2 or before; load it with torch.jit.load in 1.3 to 1.13, and save it again");
  require(folder.has_value(), "the archive holds no PyTorch model");
  if (!folder->has("constants.pkl")) fail("{}. {}", describe_checkpoint(*folder), kHowToExport);
  return program_of(open_script(*folder, request), training_mode_of(request));
}

}  // namespace netgraft::torch
