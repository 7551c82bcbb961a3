# The same targets make gradwire-fuzz with GRADWIRE_FUZZ, and otherwise a test that replays them.
gradwire_find_sources(sources .)
# On its own, as gradwire_cli would bring in the models, which are slow to instrument.
list(APPEND sources ${PROJECT_SOURCE_DIR}/cli/cluster/cluster_config.cc)
set(libraries gradwire_ps gradwire_data gradwire_model_files PkgConfig::xxhash ZLIB::ZLIB)
# They write the image formats' seeds.
list(APPEND sources ../images/makers.cc)
list(APPEND libraries JPEG::JPEG LibArchive::LibArchive PkgConfig::lmdb PNG::PNG)

if(GRADWIRE_FUZZ)
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  add_executable(gradwire-fuzz main.cc ${sources} ../support/temp_folder.cc)
  target_link_libraries(gradwire-fuzz PRIVATE ${libraries})
  target_link_options(gradwire-fuzz PRIVATE -fsanitize=fuzzer)
  target_compile_options(gradwire-fuzz PRIVATE -O0)
  return()
endif()

add_executable(fuzz_test ${sources})
set_target_properties(fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fuzz_test PRIVATE ${libraries} gradwire_test_support GTest::gtest_main)
target_compile_definitions(fuzz_test PRIVATE GRADWIRE_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
gradwire_unoptimized(fuzz_test)
gtest_discover_tests(fuzz_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES LABELS fuzz TIMEOUT 300)

# Compiled so that it cannot rot; only libFuzzer can link it.
add_library(fuzz_main OBJECT main.cc)
target_link_libraries(fuzz_main PRIVATE gradwire_base)
