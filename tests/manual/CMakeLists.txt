include(Hip)

set(pytest ${REWARP_PYTEST} -q -p no:cacheprovider)
add_test(NAME manual_pages COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_pages.py)
rewarp_hip_test(manual_guides COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_guides.py
                ENVIRONMENT REWARP_TEST_BUILD=${PROJECT_BINARY_DIR} TEST_TOOLKIT=${REWARP_CUDA_ROOT})
