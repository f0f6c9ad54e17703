//! Evaluating a trained predictor.
