#include <yaml-cpp/yaml.h>
int main() { return YAML::Load("ranks: [1, 2]")["ranks"][1].as<int>() != 2; }
