#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "cli/banner.hpp"
#include "cli/commands.hpp"
#include "cli/compare_flags.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "support/error.hpp"
#include "support/system.hpp"

namespace netgraft::cli {
namespace {

/// A link that is named after another tool stands for that tool.
Strings arguments_of(int argc, char** argv) {
  Strings arguments(argv + 1, argv + argc);
  const std::string name = Path(argv[0]).stem().string();
  if (is_replaced_tool(name)) arguments.insert(arguments.begin(), {"compat", name});
  return arguments;
}

int run(int argc, char** argv) {
  try {
    run_netgraft(arguments_of(argc, argv));
    return 0;
  } catch (const Mismatch&) {
    return 1;
  } catch (const UsageError& error) {
    print_failure(error.what(), error);
    return 2;
  } catch (const Error& error) {
    print_failure(error.what(), error);
  } catch (const InstallationError& error) {
    print_failure(error.what(), error);
  } catch (const std::filesystem::filesystem_error& error) {
    print_failure(fmt::format("{}: {}", error.path1().string(), error.code().message()), error);
  } catch (const std::bad_alloc& error) {
    print_failure("there is not enough memory for this model", error);
  } catch (const std::exception& error) {
    print_failure(fmt::format("internal error, please report it with the model: {}", error.what()), error);
  }
  return 1;
}

}  // namespace
}  // namespace netgraft::cli

int main(int argc, char** argv) {
  netgraft::tune_allocator();
  netgraft::on_shrunken_source(
      [](const std::string& text) { netgraft::cli::print_failure(text, netgraft::Error(text)); });
  netgraft::survive_file_size_limit();
  netgraft::cli::remember_command_line(argc, argv);
  const int status = netgraft::cli::run(argc, argv);
  netgraft::cli::close_banner(status == 0);
  // Taking ONNX's operator definitions apart again would add a tenth to a small conversion.
  std::_Exit(std::fflush(nullptr) == 0 || status != 0 ? status : 1);
}
