// The HTML page of a comparison. Every text from a model goes through escaped().
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "check/comparison.hpp"
#include "inspect/drawing.hpp"
#include "platform/output_file.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr std::string_view kStyle = R"(<style>
:root { color-scheme: light dark; --ok: #1a8a4a; --wrong: #d23c2e; --plain: #3b78c4; --rule: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 1.8em; font-size: 1.2em } h3 { font-size: 1em; margin: 1.5em 0 .3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .8em; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
th:first-child { text-align: left; padding-left: 0; white-space: normal }
svg { max-width: 100% } svg text { font-size: 12px; fill: currentColor }
line { stroke: var(--rule) } circle, rect { fill: var(--plain) }
.ok { color: var(--ok) } .wrong { color: var(--wrong); fill: var(--wrong) }
line.limit { stroke: var(--wrong); stroke-dasharray: 5 4 }
.pair { display: flex; flex-wrap: wrap; gap: 1em 2.5em; align-items: flex-start }
</style>
)";

std::string escaped(std::string_view text) {
  return absl::StrReplaceAll(printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string verdict(const Comparison& comparison) {
  std::string html = fmt::format("<h1 class=\"{}\">{}</h1>\n<p><b>{}</b> against <b>{}</b>, in {}.</p>\n",
                                 comparison.matches() ? "ok" : "wrong",
                                 comparison.matches() ? "The results match" : "The results differ",
                                 escaped(comparison.first), escaped(comparison.second), comparison.rounding.precision);
  if (comparison.first_difference) {
    const TracePoint& point = comparison.trace[*comparison.first_difference];
    html += fmt::format(
        "<p>The first node that differs is <b>{}</b> ({}), with an error of {:.1e} of its scale. {}</p>\n",
        escaped(point.node.name), escaped(point.node.op), point.difference.error(), escaped(point.difference.obstacle));
  }
  for (const std::string& note : comparison.notes) html += fmt::format("<p>{}</p>\n", escaped(note));
  return html;
}

std::string error_plot(const Comparison& comparison) {
  // The axis runs from 1 down to 1e-8, and has one more line for no error at all.
  const auto height_of = [](double error) {
    return 20 + (26 * (error == 0 ? 9 : std::clamp(-std::log10(error), 0.0, 8.0)));
  };
  std::string html =
      "<h2>Error along the graph</h2>\n<svg viewBox=\"0 0 960 290\" role=\"img\" aria-label=\"Error of each "
      "tensor\">\n";
  for (int decade = 0; decade <= 9; ++decade) {
    html += fmt::format(
        "<line x1=\"50\" x2=\"950\" y1=\"{0}\" y2=\"{0}\"/><text x=\"42\" y=\"{1}\" text-anchor=\"end\">{2}</text>\n",
        20 + (26 * decade), 24 + (26 * decade),
        decade == 0   ? "1"
        : decade == 9 ? "0"
                      : fmt::format("1e-{}", decade));
  }
  if (const double limit = comparison.worst().limit; limit > 0)
    html +=
        fmt::format("<line class=\"limit\" x1=\"50\" x2=\"950\" y1=\"{0:.1f}\" y2=\"{0:.1f}\"/>\n", height_of(limit));
  for (size_t i = 0; i < comparison.trace.size(); ++i) {
    const TracePoint& point = comparison.trace[i];
    const bool is_first = comparison.first_difference == i;
    const double x = 60 + (880 * (static_cast<double>(i) + 0.5) / static_cast<double>(comparison.trace.size()));
    const double y = height_of(point.difference.error());
    html += fmt::format("<circle{} cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"><title>{} ({}): {:.1e}</title></circle>\n",
                        is_first ? " class=\"wrong\"" : "", x, y, is_first ? 6 : 3, escaped(point.node.name),
                        escaped(point.node.op), point.difference.error());
  }
  return html + fmt::format(
                    "<text x=\"500\" y=\"282\" text-anchor=\"middle\">{} tensors, from the inputs to the "
                    "outputs</text></svg>\n"
                    "<p>Each dot is a tensor's largest error, as a share of its largest value; point at one for its "
                    "node. The dashed "
                    "line is the tolerance for the output.</p>\n",
                    comparison.trace.size());
}

std::string histogram(const Difference& difference) {
  const auto most = static_cast<double>(std::max<int64_t>(std::ranges::max(difference.decades), 1));
  std::string html = "<svg width=\"420\" viewBox=\"0 0 420 150\" role=\"img\" aria-label=\"Histogram of errors\">";
  for (size_t i = 0; i < difference.decades.size(); ++i) {
    const int64_t count = difference.decades[i];
    const double height = count == 0 ? 0 : 1 + (90 * static_cast<double>(count) / most);
    const size_t middle = 21 + (42 * i);
    html +=
        fmt::format("<rect x=\"{}\" y=\"{:.1f}\" width=\"36\" height=\"{:.1f}\"/>", middle - 18, 110 - height, height);
    if (count > 0)
      html += fmt::format("<text x=\"{}\" y=\"{:.1f}\" text-anchor=\"middle\">{}</text>", middle, 106 - height, count);
    html += fmt::format("<text x=\"{}\" y=\"126\" text-anchor=\"middle\">{}</text>", middle,
                        i == 0   ? "0"
                        : i == 9 ? "more"
                                 : fmt::format("&lt;1e-{}", 9 - i));
  }
  return html +
         "<text x=\"210\" y=\"145\" text-anchor=\"middle\">elements by their error, as a share of the "
         "scale</text></svg>";
}

std::string output_section(const Comparison& comparison, const ComparedOutput& y) {
  std::string html = fmt::format(
      "<h3>{}: {} <span class=\"{}\">{}</span></h3>\n<p>For {}. Largest error {:.2e}, mean error {:.2e}, scale "
      "{:.3g}.</p>\n",
      escaped(y.name), y.type.to_string(), y.objection.empty() ? "ok" : "wrong",
      y.objection.empty() ? "matches" : escaped(y.objection), escaped(comparison.input_sets[y.input_set]),
      y.difference.largest, y.difference.mean, y.difference.scale);
  html += fmt::format("<div class=\"pair\"><table><tr><th><th>{}<th>{}\n",
                      escaped(Path(comparison.first).filename().string()),
                      escaped(Path(comparison.second).filename().string()));
  for (const auto& [title, member] : {std::pair{"Lowest", &Statistics::lowest},
                                      {"Highest", &Statistics::highest},
                                      {"Mean", &Statistics::mean},
                                      {"Deviation", &Statistics::deviation}})
    html += fmt::format("<tr><th>{}<td>{:.6g}<td>{:.6g}\n", title, y.first.*member, y.second.*member);
  return html + fmt::format("<tr><th>NaN or infinite<td>{}<td>{}</table>\n{}</div>\n", y.first.non_finite,
                            y.second.non_finite, histogram(y.difference));
}

std::string operator_table(const std::string& title, const Contents& contents) {
  std::string html = fmt::format("<table><tr><th>{}<th>{}\n", escaped(title), contents.nodes);
  for (const auto& [op, count] : contents.operators)
    html += fmt::format("<tr><td style=\"text-align: left; padding-left: 0\">{}<td>{}\n", escaped(op), count);
  return html + "</table>\n";
}

}  // namespace

void write_report(const Comparison& comparison, const Path& file) {
  constexpr size_t kMostOutputs = 100;
  std::string html = page_head("netgraft comparison") + std::string(kStyle) + verdict(comparison);
  if (!comparison.drawing.empty()) html += "<h2>Round the first node that differs</h2>\n" + comparison.drawing;
  html += error_plot(comparison) + "<h2>Outputs</h2>\n";
  std::vector<ComparedOutput> outputs = comparison.outputs;
  std::ranges::stable_partition(outputs, [](const ComparedOutput& y) { return !y.objection.empty(); });
  for (size_t i = 0; i < std::min(outputs.size(), kMostOutputs); ++i) html += output_section(comparison, outputs[i]);
  if (outputs.size() > kMostOutputs)
    html += fmt::format("<p>{} more are left out.</p>\n", outputs.size() - kMostOutputs);
  html += "<h2>Operators</h2>\n<div class=\"pair\">";
  if (comparison.first_contents) html += operator_table(comparison.first, *comparison.first_contents);
  if (comparison.second_contents) html += operator_table(comparison.second, *comparison.second_contents);
  write_file(file, html + "</div>\n");
}

}  // namespace netgraft
