# What rocke-tune embeds, and the part of that which librocke reads: it never expands a space or compiles a kernel.
set(ROCKE_LIBRARY_FILES spaces/catalog.json spaces/lds.json models/*.json
                        kernels/custom/dialect/*.h core/shared/cpu_task.h)
set(ROCKE_TUNER_FILES spaces/* models/*.json kernels/*.hip kernels/*.h core/shared/*.h)

# Writes `output`, a C file that defines rk_embedded_files (core/base/embedded.h): the files that match `patterns` in
# the folders that follow.
function(rocke_embed output patterns)
  set(blobs "")
  set(entries "")
  set(paths "")
  foreach(root IN LISTS ARGN)
    list(TRANSFORM patterns PREPEND ${root}/ OUTPUT_VARIABLE globs)
    file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${root} ${globs})
    foreach(name IN LISTS names)
      list(LENGTH paths index)
      list(APPEND paths ${root}/${name})
      string(APPEND blobs "EMBED(rk_embedded_${index}, \"${root}/${name}\");\n")
      string(APPEND entries "    {\"${name}\", rk_embedded_${index}},\n")
    endforeach()
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.c.in ${output} @ONLY)
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${paths}")
endfunction()
