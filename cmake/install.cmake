# The component `program` is the executable, and `library` what find_package(netgraft) needs.
include(CMakePackageConfigHelpers)

set_target_properties(netgraft PROPERTIES INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS netgraft COMPONENT program)

set_target_properties(netgraft_api PROPERTIES EXPORT_NAME netgraft)
get_property(libraries DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER libraries INCLUDE REGEX "^netgraft_")
list(REMOVE_ITEM libraries netgraft_cli)
install(TARGETS ${libraries} EXPORT netgraftTargets DESTINATION lib COMPONENT library)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
install(EXPORT netgraftTargets NAMESPACE netgraft:: DESTINATION lib/cmake/netgraft COMPONENT library)
write_basic_package_version_file(netgraftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/netgraftConfig.cmake ${CMAKE_BINARY_DIR}/netgraftConfigVersion.cmake
  DESTINATION lib/cmake/netgraft COMPONENT library)
