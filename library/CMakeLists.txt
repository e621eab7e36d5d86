# librocke: this folder, the kernels' host halves and the cost model's prediction.
rocke_find_library(ROCKE_JANSSON jansson jansson.h libjansson-dev)
find_path(ROCKE_XXHASH_INCLUDE xxhash.h REQUIRED)

set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ${root}/kernels/*.c)
file(GLOB prediction CONFIGURE_DEPENDS ${root}/models/*.c)
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS ${root}/spaces/* ${root}/kernels/*.hip ${root}/kernels/*.h
     ${root}/models/*.json)
rocke_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded.c ${embedded})

add_library(rocke_objects OBJECT ${sources} ${prediction} ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
target_include_directories(rocke_objects SYSTEM PRIVATE ${ROCKE_XXHASH_INCLUDE})

# The tuner and the tests link this one, which keeps the internal names.
add_library(rocke_internal STATIC $<TARGET_OBJECTS:rocke_objects>)
set_target_properties(rocke_internal PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rocke_internal PUBLIC ${ROCKE_JANSSON} Threads::Threads ${CMAKE_DL_LIBS} m)
