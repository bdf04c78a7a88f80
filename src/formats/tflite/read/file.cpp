#include "formats/tflite/read/file.hpp"

namespace netgraft::tflite {
namespace {

/// Writers have filled in either of the two fields alone.
fb::Builtin builtin_of(const fb::OperatorCode& code) {
  return std::max(code.code(), static_cast<fb::Builtin>(code.old_code()));
}

}  // namespace

File::File(FileRange range) : range_(std::move(range)), content_(range_.read()) {
  constexpr uint32_t kMostTables = 1 << 24;
  constexpr uint32_t kSchemaVersion = 3;
  // What lies beyond is reached by offsets of its own.
  const size_t size = std::min<size_t>(content_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  const auto most_tables = static_cast<uint32_t>(std::min<size_t>(size, kMostTables));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(content_.data()), size, {.max_tables = most_tables});
  require(fb::VerifyModelBuffer(verifier),
          "the file is cut off or damaged: an offset or a length in its FlatBuffer leads outside its {} bytes",
          content_.size());
  model_ = fb::GetModel(content_.data());
  require(model_->version() == kSchemaVersion, "its schema has version {}, and only {} is read", model_->version(),
          kSchemaVersion);
}

FileRange File::buffer(int64_t index) const {
  if (index == 0) return {};
  const fb::Buffer& stored = *item_at(model_->buffers(), index, "the buffer");
  range_.note_visit(reinterpret_cast<const char*>(&stored));
  return bytes(stored.data(), stored.offset(), stored.size());
}

FileRange File::bytes(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const {
  if (offset > 1) return range_.part(offset, size);
  if (inside == nullptr) return {};
  return range_.part(reinterpret_cast<const char*>(inside->data()) - content_.data(), inside->size());
}

bool File::is_custom(const fb::Operator& op) const {
  return builtin_of(*item_at(model_->codes(), op.code_index(), "the operator code")) == fb::Builtin::CUSTOM;
}

std::string File::operator_name(const fb::Operator& op) const {
  const fb::OperatorCode& code = *item_at(model_->codes(), op.code_index(), "the operator code");
  if (is_custom(op)) return text_of(code.custom_code());
  const std::string name = fb::EnumNameBuiltin(builtin_of(code));
  return name.empty() ? fmt::format("BUILTIN_{}", std::to_underlying(builtin_of(code))) : name;
}

}  // namespace netgraft::tflite
