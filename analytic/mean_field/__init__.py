"""What a factorised approximation can reach, computed without running one."""
