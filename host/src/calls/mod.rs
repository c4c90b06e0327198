//! What a plugin's calls do: authorise, track reads, write.
