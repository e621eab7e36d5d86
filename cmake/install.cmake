# What `cmake --install` and CPack deliver. Every path is relative, so an installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rocke)

install(TARGETS rocke rocke_static EXPORT rocke-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY library/include/rocke TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/rocke-tune)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/rocke-tune)

if(ROCKE_TUNER)
  set(page ${PROJECT_BINARY_DIR}/share/rocke-tune.1)
  set(completion ${PROJECT_BINARY_DIR}/share/rocke-tune.bash)
  add_custom_command(OUTPUT ${page} ${completion}
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/share
                     COMMAND rocke-tune manual man > ${page}
                     COMMAND rocke-tune manual bash > ${completion}
                     DEPENDS rocke-tune VERBATIM)
  add_custom_target(rocke_manual ALL DEPENDS ${page} ${completion})
  install(TARGETS rocke-tune EXPORT rocke-targets)
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions RENAME rocke-tune)
endif()

install(EXPORT rocke-targets NAMESPACE rocke:: DESTINATION ${package_folder})
write_basic_package_version_file(rocke-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/rocke-config.cmake ${PROJECT_BINARY_DIR}/rocke-config-version.cmake cmake/tables.cmake
              cmake/tables.c.in cmake/tables.h.in DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/rocke.pc.in rocke.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rocke.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME rocke-tune)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Batch autotuner for GPU kernels, and the library that launches its winners")
set(CPACK_PACKAGE_DESCRIPTION "Tunes GEMM and other kernels on AMD and NVIDIA GPUs and on the CPU.")
set(CPACK_PACKAGE_CONTACT "The rocke-tune developers")
set(CPACK_PACKAGE_FILE_NAME rocke-tune-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "clang, lld, libjansson-dev")
include(CPack)
