# Run by cpack on the staged files: ties gradwire to the Python that Depends provides for.
set(lib "${CPACK_TEMPORARY_DIRECTORY}/usr/lib")
foreach(folder gradwire/python gradwire/python/bin python3 python3/dist-packages)
  file(MAKE_DIRECTORY "${lib}/${folder}")
  execute_process(COMMAND chmod 755 "${lib}/${folder}")
endforeach()
# cli/commands/python_commands.cc prefers this to the python3 on the PATH, which may be a bare environment's.
file(CREATE_LINK ../../../../bin/python3 "${lib}/gradwire/python/bin/python3" SYMBOLIC)
file(CREATE_LINK ../../gradwire/resources/python/gradwire "${lib}/python3/dist-packages/gradwire" SYMBOLIC)
