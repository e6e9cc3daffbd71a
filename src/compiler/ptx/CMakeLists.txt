include(DeviceCode)

rewarp_library(ptx LINK rewarp_ir rewarp_support)
rewarp_device_code(rewarp_ptx devicelib/library.cu FUNCTION rewarp::ptx::deviceLibraryPtx
                   OPTIONS -Os -DREWARP_LONG_BYTES=$<IF:$<PLATFORM_ID:Windows>,4,8>)
rewarp_device_code(rewarp_ptx devicelib/texture.cu FUNCTION rewarp::ptx::textureLibraryPtx)
rewarp_device_code(rewarp_ptx devicelib/tensor.cu FUNCTION rewarp::ptx::tensorLibraryPtx)
rewarp_device_code(rewarp_ptx devicelib/children.cu FUNCTION rewarp::ptx::childrenLibraryPtx OPTIONS -Os)
