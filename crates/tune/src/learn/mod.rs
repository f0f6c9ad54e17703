//! Training the predictor.
