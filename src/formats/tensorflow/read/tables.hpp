// What fills a lookup table. That is done by a node which runs once, when the model is loaded.
#pragma once

#include <optional>
#include <utility>

#include "formats/tensorflow/read/program.hpp"
#include "formats/tensorflow/read/startup.hpp"

namespace netgraft::tensorflow {

class Tables {
 public:
  /// `folder` holds the model, and its assets.
  Tables(Program& program, const Startup& startup, Path folder)
      : program_(program), startup_(startup), folder_(std::move(folder)) {}

  /// A node that reads the table, and then either its keys and values or a file's name. Throws if several could be
  /// meant.
  std::optional<Endpoint> filler_of(Endpoint table);
  /// The keys and values, if the filler reads a file.
  std::optional<std::pair<Tensor, Tensor>> read_file(Endpoint filler, const proto::NodeDef& table);

 private:
  Path asset_of(Endpoint filler);

  Program& program_;
  const Startup& startup_;
  Path folder_;
  /// Those that loading runs, and all that there are.
  std::map<Endpoint, Endpoint> run_fillers_;
  std::optional<std::multimap<Endpoint, Endpoint>> fillers_;
};

bool is_table(const proto::NodeDef& node);

}  // namespace netgraft::tensorflow
