# What cli/launch/resources.h finds. A build folder links to the source, so a change there needs no build.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/resources)
foreach(folder completion python)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/resources/${folder} SYMBOLIC)
endforeach()
