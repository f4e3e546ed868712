add_test(NAME model.cut COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check.py)
set_tests_properties(model.cut PROPERTIES LABELS unit TIMEOUT 600)
