#pragma once

#include <cudnn.h>

// For the generator: the functions that only cuDNN 8 has, and for which we have bodies.
cudnnStatus_t cudnnOpsInferVersionCheck(void);
cudnnStatus_t cudnnOpsTrainVersionCheck(void);
cudnnStatus_t cudnnCnnInferVersionCheck(void);
cudnnStatus_t cudnnCnnTrainVersionCheck(void);
cudnnStatus_t cudnnAdvInferVersionCheck(void);
cudnnStatus_t cudnnAdvTrainVersionCheck(void);
