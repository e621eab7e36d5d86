# The simulator takes the place of the workers and the compile pool, and moves the clock in place of waiting.
target_sources(run_test PRIVATE ${CMAKE_CURRENT_LIST_DIR}/simulated_compilers.c
                                ${CMAKE_CURRENT_LIST_DIR}/simulated_devices.c)
target_link_options(run_test PRIVATE -Wl,--wrap=clock_gettime,--wrap=usleep)
