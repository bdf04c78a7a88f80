// Recognises a model's format, and reads it.
#pragma once

#include <functional>

#include "frontend/frontend.hpp"

namespace netgraft {

struct SourceRequest {
  Path path;
  /// A frontend's name. Empty to recognise the format from the content.
  std::string format;
  /// Those that formats own.
  OptionValues options;
  InterfaceEdits edits;
  CustomOperators operators;
  Strings pythons;
  bool is_for_listing = false;
  /// Whether the caller goes through all of Findings::parts.
  bool takes_parts = false;
};

struct OpenSource {
  const Frontend* frontend = nullptr;
  std::unique_ptr<Source> source;

  Source* operator->() const { return source.get(); }
};

/// The errors of these two give the cause alone; see naming_model().
const Frontend& frontend_for(const SourceRequest& request);
/// Reads the model, and doesn't cut it yet.
OpenSource open_source(const SourceRequest& request);
/// A model in memory.
OpenSource source_of(Model model);

/// Runs `work`, and puts the model's name in front of what it throws.
void naming_model(const Path& model, const std::function<void()>& work);

}  // namespace netgraft
