# The simulator takes the place of the workers and the compile pool, and moves the clock in place of waiting.
foreach(test IN ITEMS run_test range_test vendor_search_test)
  target_sources(${test} PRIVATE ${CMAKE_CURRENT_LIST_DIR}/scene.c ${CMAKE_CURRENT_LIST_DIR}/simulated_compilers.c
                                 ${CMAKE_CURRENT_LIST_DIR}/simulated_devices.c)
  target_link_options(${test} PRIVATE -Wl,--wrap=clock_gettime,--wrap=usleep)
endforeach()
