"""Write an output of any size block by block, and publish it only when it is whole."""
