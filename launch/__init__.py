"""The commands. Each checks its flags before TensorFlow loads."""
