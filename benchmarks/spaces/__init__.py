"""Other people's environments with continuous actions, pictures, turns and large teams."""
