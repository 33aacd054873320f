"""The mesh, the step, the loop, checkpoints, and the trained model that they leave."""
