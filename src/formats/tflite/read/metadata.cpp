#include "formats/tflite/read/metadata.hpp"

#include <fmt/ranges.h>

#include "support/zip.hpp"

namespace netgraft::tflite {
namespace {

using Entries = std::map<std::string, std::string>;

void add_normalizations(const fb::SubgraphMetadata& subgraph, const Strings& input_names, Entries& entries) {
  for (const auto& [name, input] : std::views::zip(input_names, items_of(subgraph.inputs()))) {
    for (const fb::ProcessingStep* step : items_of(input->steps())) {
      const fb::Normalization* normalization = step->options_as_Normalization();
      if (normalization == nullptr) continue;
      entries[name + ".mean"] = fmt::format("[{}]", fmt::join(items_of(normalization->mean()), ", "));
      entries[name + ".std"] = fmt::format("[{}]", fmt::join(items_of(normalization->std()), ", "));
    }
  }
}

Entries described(const Bytes& content, const Strings& input_names) {
  // A copy is aligned.
  const std::vector<uint8_t> bytes(content.view.begin(), content.view.end());
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  require(verifier.VerifyBuffer<fb::ModelMetadata>("M001"), "its buffer TFLITE_METADATA is damaged");
  const auto& model = *flatbuffers::GetRoot<fb::ModelMetadata>(bytes.data());
  Entries entries{{"name", text_of(model.name())},
                  {"description", text_of(model.description())},
                  {"version", text_of(model.version())},
                  {"author", text_of(model.author())},
                  {"license", text_of(model.license())}};
  for (const fb::SubgraphMetadata* subgraph : items_of(model.subgraphs()) | std::views::take(1))
    add_normalizations(*subgraph, input_names, entries);
  return entries;
}

bool ends_in_zip(const FileRange& file) {
  constexpr uint64_t kLastRecord = 22;
  return file.size() > kLastRecord &&
         file.part(file.size() - kLastRecord, kLastRecord).read().view.starts_with("PK\x05\x06");
}

}  // namespace

Metadata metadata_of(const File& file, const Strings& input_names) {
  std::map<std::string, FileRange> files;
  for (const fb::NamedBuffer* buffer : items_of(file.model().metadata())) {
    if (text_of(buffer->name()) != "TFLITE_METADATA") continue;
    for (auto& [key, text] : described(file.buffer(buffer->buffer()).read(), input_names))
      files[key] = FileRange::of(std::move(text));
  }
  if (ends_in_zip(file.whole())) {
    in_context([] { return "the files that are attached to it"; },
               [&] {
                 const ZipArchive archive(file.whole());
                 for (const std::string& name : archive.names()) files[name] = archive.entry(name);
               });
  }
  return as_metadata(files);
}

}  // namespace netgraft::tflite
