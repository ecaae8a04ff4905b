add_subdirectory(run)
add_subdirectory(agent)
