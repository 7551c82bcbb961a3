# Run by cpack: adds the libraries of the programs and the client to Depends. CPack's own
# CPACK_DEBIAN_PACKAGE_SHLIBDEPS would read the GPU plug-ins too, and so make CUDA mandatory.
file(READ "${CPACK_GRADWIRE_BINARIES}" binaries)
get_filename_component(folder "${CPACK_GRADWIRE_BINARIES}" DIRECTORY)
file(TOUCH "${folder}/control")  # dpkg-shlibdeps insists on debian/control
execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${binaries} WORKING_DIRECTORY "${folder}/.."
                OUTPUT_VARIABLE libraries OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed
                ERROR_VARIABLE complaint)
if(failed)
  message(FATAL_ERROR "dpkg-shlibdeps failed (${failed} ${complaint}); build first, and run: sudo apt install dpkg-dev")
endif()
string(REPLACE "shlibs:Depends=" "" libraries "${libraries}")
string(PREPEND CPACK_DEBIAN_PACKAGE_DEPENDS "${libraries}, ")
