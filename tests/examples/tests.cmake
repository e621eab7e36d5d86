# Follows docs/new-family.md without a second build: the example's files join the tree's, and the registry gains its
# name. These objects come before the library on the link line, and so replace its registry and its embedded files.
set(example ${PROJECT_SOURCE_DIR}/examples/new-family)
rocke_embed(${CMAKE_CURRENT_BINARY_DIR}/lora/embedded.c "${ROCKE_TUNER_FILES}" ${PROJECT_SOURCE_DIR} ${example})
file(READ ${PROJECT_SOURCE_DIR}/kernels/registry.c registry)
string(REGEX REPLACE "(&?)rk_moe" "\\1rk_moe, \\1rk_lora" registry "${registry}")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/lora/registry.c CONTENT "${registry}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/registry.c)

add_library(lora OBJECT ${example}/kernels/lora/lora.c ${CMAKE_CURRENT_BINARY_DIR}/lora/embedded.c
                        ${CMAKE_CURRENT_BINARY_DIR}/lora/registry.c)
target_include_directories(lora PRIVATE ${example})
add_executable(rocke-tune-lora $<TARGET_OBJECTS:rocke_command> $<TARGET_OBJECTS:lora>)
target_link_libraries(rocke-tune-lora PRIVATE rocke_tuner)
target_sources(new_family_test PRIVATE $<TARGET_OBJECTS:lora>)
add_dependencies(new_family_test rocke-tune-lora)
