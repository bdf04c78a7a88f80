// netgraft replaces only what it was asked to write, or wrote itself.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/input_files.hpp"
#include "platform/staging.hpp"

namespace netgraft {

struct PlannedOutput {
  enum class Kind : uint8_t {
    /// What -o names. It may replace an ONNX model that is read, if it is ONNX too.
    Result,
    /// What another flag names.
    Named,
    /// The same, but it may be read instead of written.
    Cache,
    /// netgraft chose its name, or its place.
    Part,
    /// A part of an ONNX file.
    Weights,
  };

  Path path;
  /// For messages, and to tell two things apart: "the result", "--log-file".
  std::string purpose;
  Kind kind = Kind::Part;
  /// For weights.
  Path model;
};

/// All the files of one command. While it lives, it learns of each file that is opened, and each OutputFile asks its
/// leave and then waits for commit(). What isn't committed is thrown away. The newest is the one that counts.
///
/// It refuses to write over an input, to write two things to one path, and to replace a part that no earlier result
/// owns.
class OutputTransaction {
 public:
  OutputTransaction();
  OutputTransaction(const OutputTransaction&) = delete;
  OutputTransaction& operator=(const OutputTransaction&) = delete;
  ~OutputTransaction();

  /// There must be one.
  static OutputTransaction& current();
  /// Null if there is none, or if `path` is in one of its scratch folders.
  static OutputTransaction* covering(const Path& path);

  void add_input(const InputFile& input);
  std::vector<InputFile> inputs() const;
  bool is_input(const Path& path) const;

  /// Refuses at once what the inputs so far decide. Adding an output again does nothing.
  void add_output(const PlannedOutput& output);
  /// Lets a part replace this file, which is an earlier result's.
  void add_owned(const Path& path);
  bool is_owned(const Path& path) const;
  /// Lets parts replace files that no earlier result owns.
  void allow_overwriting() { overwrites_ = true; }
  /// Says that what is written to `path` is ONNX.
  void expect_onnx(const Path& path);
  /// Refuses all that there is to refuse. It is for when the models have been read, and only then are their files
  /// known.
  void check() const;

  /// For OutputFile.
  void admit(const Destination& destination);
  void stage(StagedResult result);

  /// Where `output`, a file or a result's folder, can be read before it is committed.
  Path preview(const Path& output);
  /// If the result `output` would replace anything, it gets a new name instead, which is returned.
  std::optional<Path> put_aside(const Path& output);
  /// Gives their names to all the files that wait. More may follow.
  void commit();

 private:
  struct Entry {
    PlannedOutput output;
    Destination destination;
    bool is_onnx = false;
    bool is_being_written = false;
  };

  Entry& entry_for(const PlannedOutput& output, const Destination& destination);
  void require_no_input(const Entry& entry) const;
  void require_owned(const Entry& entry) const;
  void sweep(const Path& folder);
  std::vector<StagedResult>::iterator staged(const Path& output);

  mutable std::recursive_mutex mutex_;
  OutputTransaction* outer_;
  std::vector<Path> earlier_scratch_;
  /// By identity_of().
  std::map<std::string, std::vector<InputFile>> inputs_;
  /// These two by place.
  std::map<Path, Entry> outputs_;
  std::set<Path> owned_;
  std::set<Path> swept_;
  std::vector<StagedResult> staged_;
  bool overwrites_ = false;
};

/// These do nothing outside a transaction.
void plan_output(const PlannedOutput& output);
void check_outputs();
void commit_outputs();
/// OutputTransaction::preview(), or else `output` itself.
Path preview_of(const Path& output);

}  // namespace netgraft
