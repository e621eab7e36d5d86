# Any test may use the emulator. Its runner is built as the tests run, by the clang that compiles the kernels, since the
# two share a sanitizer runtime; it is listed here so that it gets the project's warnings and lint.
target_sources(test_support PRIVATE ${CMAKE_CURRENT_LIST_DIR}/emulator.c ${CMAKE_CURRENT_LIST_DIR}/translate.c)
file(GLOB runner_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/runner/*.c)
add_library(emulator_runner OBJECT ${runner_sources})
