#include "cli/program.hpp"

int main(int argc, char** argv) { netgraft::cli::run_program(argc, argv); }
