// The spellings, and the versions that have them, are those of samples/common/sampleOptions.cpp in TensorRT 8.5
// to 11.1.
#include "formats/tensorrt/write/trtexec.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

std::string trtexec_name(std::string_view given) {
  static const std::map<std::string, std::string> kNames{
      {"ampere_plus", "ampere+"},           {"same_compute_capability", "sameComputeCapability"},
      {"same_as_build", "SameAsBuild"},     {"windows_amd64", "WindowsAMD64"},
      {"dla_managed_sram", "dlaSRAM"},      {"dla_local_dram", "dlaLocalDRAM"},
      {"dla_global_dram", "dlaGlobalDRAM"}, {"tactic_shared_memory", "tacticSharedMem"},
  };
  const std::string name = lowercase(given);
  return kNames.contains(name) ? kNames.at(name) : name;
}

std::string trtexec_value(const Setting& setting, const std::string& value) {
  if (setting.action == "pools") {
    // Every version reads a bare number as MiB.
    const auto [pool, size] = split_name(value);
    return fmt::format("{}:{}", trtexec_name(pool), static_cast<double>(parse_byte_size(size)) / (1 << 20));
  }
  if (setting.action == "targets") return absl::StrReplaceAll(lowercase(value), {{"sm", ""}, {".", ""}});
  return setting.action == "choice" ? trtexec_name(value) : value;
}

class CommandLine {
 public:
  explicit CommandLine(const Release& release) : release_(release) {}

  void add(std::string word) { words_.push_back(std::move(word)); }

  void add_types(const std::vector<Choice>& choices, const Model* model) {
    if (release_.is_rtx()) return;
    const bool uses_dla = std::ranges::contains(choices, "--use-dla", &Choice::flag);
    if (!std::ranges::contains(choices, "--tf32", &Choice::flag)) add("--noTF32");
    if (release_.version >= Version{11, 0}) return;
    if (release_.version >= Version{10, 0} && !uses_dla) return add("--stronglyTyped");
    const std::vector<Node*> nodes = model != nullptr ? model->graph->all_nodes() : std::vector<Node*>();
    const auto is_half = [](const Node* node) {
      return std::ranges::contains(node->outputs(), DType::Float16, &Value::dtype);
    };
    if (std::ranges::contains(nodes, "DequantizeLinear", &Node::op)) add("--int8");
    if (!uses_dla && std::ranges::none_of(nodes, is_half)) return;
    add("--fp16");
    notes_ += "\n  That network isn't strongly typed, so TensorRT may compute any layer in float16.";
  }

  void add_profiles(std::vector<Profile> profiles) {
    if (profiles.size() > 1 && release_.parser() < Version{10, 0}) {
      profiles.resize(1);
      left_out_.emplace_back("all profiles but the first");
    }
    for (size_t i = 0; i < profiles.size(); ++i) {
      if (profiles.size() > 1) add(fmt::format("--profile={}", i));
      for (size_t bound = 0; bound < kBoundNames.size(); ++bound) {
        Strings shapes;
        for (const auto& [name, sizes] : profiles[i]) {
          if (name.contains(',') && bound == 0 && i == 0)
            notes_ += fmt::format("\n  That line fails on the comma in the name '{}'; change it with --rename.", name);
          // It wants quotes around a name with a colon.
          const std::string quoted = name.contains(':') ? "'" + name + "'" : name;
          shapes.push_back(fmt::format("{}:{}", quoted, fmt::join(sizes[bound], "x")));
        }
        add(fmt::format("--{}Shapes={}", kBoundNames[bound], fmt::join(shapes, ",")));
      }
    }
  }

  void add_choice(const Choice& choice) {
    const Setting& setting = *choice.setting;
    if (choice.flag() == "--tf32") return;
    const bool is_there = release_.parser() >= setting.since && release_.parser() < setting.until &&
                          (setting.action != "targets" || release_.is_rtx());
    if (setting.trtexec.empty() || !is_there) {
      left_out_.emplace_back(choice.flag());
      return;
    }
    Strings values;
    for (const std::string& value : choice.values) values.push_back(trtexec_value(setting, value));
    if (setting.takes == Option::Takes::One) values = {values.back()};
    if (setting.action != "plugins") values = {fmt::to_string(fmt::join(values, ","))};
    // One flag both loads and saves a timing cache.
    if (setting.trtexec.starts_with("--timingCacheFile"))
      std::erase_if(words_, [](const std::string& word) { return word.starts_with("--timingCacheFile"); });
    for (const std::string& value : values) add(fmt::format(fmt::runtime(setting.trtexec), value));
  }

  std::string text() const {
    const std::string line = fmt::to_string(fmt::join(words_ | std::views::transform(for_the_shell), " ")) + notes_;
    return left_out_.empty() ? line : fmt::format("{}\n  That leaves out {}.", line, fmt::join(left_out_, ", "));
  }

 private:
  Release release_;
  Strings words_;
  Strings left_out_;
  std::string notes_;
};

}  // namespace

std::string for_the_shell(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-=_./:,+").contains(static_cast<char>(c));
  });
  return is_plain ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string trtexec_line(const Release& release, const std::vector<Choice>& choices,
                         const std::vector<Profile>& profiles, const Path& onnx, const Path& engine,
                         const Model* model) {
  CommandLine line(release);
  line.add(release.is_rtx() ? "tensorrt_rtx" : "trtexec");
  line.add("--onnx=" + onnx.string());
  line.add("--saveEngine=" + engine.string());
  line.add_types(choices, model);
  for (const Choice& choice : choices) line.add_choice(choice);
  // All that follows --profile belongs to it.
  line.add_profiles(profiles);
  return line.text();
}

}  // namespace netgraft::tensorrt
